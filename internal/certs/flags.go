package certs

import (
	"crypto/tls"

	"github.com/spf13/pflag"
	"go.uber.org/zap"
)

// ClientFlags are the TLS flags of a command that calls a server.
type ClientFlags struct {
	on      bool
	options Options
}

// Bind adds the flags to a set.
func (f *ClientFlags) Bind(flags *pflag.FlagSet) {
	flags.BoolVar(&f.on, "tls", false, "connect with TLS, as any --tls-* flag does")
	flags.StringVar(&f.options.CA, "tls-ca", "", "a PEM `file` of CAs to trust besides the system's")
	flags.StringVar(&f.options.Cert, "tls-cert", "", "a client certificate's PEM `file`")
	flags.StringVar(&f.options.Key, "tls-key", "", "the PEM `file` of its key")
	flags.StringVar(&f.options.PeerName, "tls-san", "", "the `name` in the server's certificate, if not its host")
}

// Client is [Client] for the parsed flags. It returns nil if they ask for no TLS.
func (f *ClientFlags) Client() (func(host string) *tls.Config, error) {
	if !f.on && f.options == (Options{}) {
		return nil, nil
	}
	return Client(f.options, zap.NewNop())
}
