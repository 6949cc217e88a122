// Package certs makes TLS configurations from PEM files. Each handshake sees the files as they are then, so
// certificates and CAs rotate without a restart. It knows nothing of what the connections carry.
package certs

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"

	"go.uber.org/zap"
)

// Options name one side's files, and what it asks of the other side.
type Options struct {
	Cert, Key string // its own; a client may have neither
	CA        string // signs the other side's certificate

	// PeerName must be among the subject alternative names of the other side's certificate: a DNS name, an IP address
	// or a URI. If it is empty, a server takes any name and a client expects the host that it dials.
	PeerName string
	AnyName  bool // a client takes any name
}

// Server returns a configuration that, given a CA, admits only clients whose certificates that CA has signed.
func Server(o Options, log *zap.Logger) (*tls.Config, error) {
	switch {
	case o.Cert == "":
		return nil, errors.New("a server needs a certificate and its key")
	case o.PeerName != "" && o.CA == "":
		return nil, errors.New("clients' names can be checked only with a CA for their certificates")
	}
	files, err := watch(o, x509.NewCertPool, log)
	if err != nil {
		return nil, err
	}
	config := &tls.Config{
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return &files.current().own, nil },
	}
	if o.CA != "" {
		// ClientCAs is fixed for the life of a configuration, so VerifyConnection, which also sees resumed sessions, verifies.
		config.ClientAuth = tls.RequireAnyClientCert
		config.VerifyConnection = func(state tls.ConnectionState) error {
			err := verify(state, files.current().roots, x509.ExtKeyUsageClientAuth, o.PeerName)
			if err != nil {
				log.Warn("Turned away a client's certificate", zap.Error(err))
			}
			return err
		}
	}
	return config, nil
}

// Client returns a function that gives the configuration for one connection to host. It trusts the system's CAs as
// well as o.CA.
func Client(o Options, log *zap.Logger) (func(host string) *tls.Config, error) {
	files, err := watch(o, systemRoots, log)
	if err != nil {
		return nil, err
	}
	return func(host string) *tls.Config {
		name := host
		if o.PeerName != "" {
			name = o.PeerName
		}
		if !isURI(name) {
			host = name
		}
		if o.AnyName {
			name = ""
		}
		return &tls.Config{
			ServerName:           host,
			GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &files.current().own, nil },
			InsecureSkipVerify:   true, // RootCAs is fixed and knows no URI names, so VerifyConnection verifies.
			VerifyConnection: func(state tls.ConnectionState) error {
				return verify(state, files.current().roots, x509.ExtKeyUsageServerAuth, name)
			},
		}
	}, nil
}

// HostOf reads a gRPC target such as host:port or dns:///host:port. As to gRPC, a socket or a bare port is localhost.
func HostOf(target string) string {
	if strings.HasPrefix(target, "unix:") {
		return "localhost"
	}
	return cmp.Or((&url.URL{Host: path.Base(target)}).Hostname(), "localhost")
}

func systemRoots() *x509.CertPool {
	roots, err := x509.SystemCertPool()
	if err != nil {
		return x509.NewCertPool()
	}
	return roots
}

// verify checks the other side's chain and, unless it is empty, its name.
func verify(state tls.ConnectionState, roots *x509.CertPool, usage x509.ExtKeyUsage, name string) error {
	leaf, intermediates := state.PeerCertificates[0], x509.NewCertPool()
	for _, c := range state.PeerCertificates[1:] {
		intermediates.AddCert(c)
	}
	if _, err := leaf.Verify(x509.VerifyOptions{Roots: roots, Intermediates: intermediates, KeyUsages: []x509.ExtKeyUsage{usage}}); err != nil {
		return err
	}
	switch {
	case name == "", slices.ContainsFunc(leaf.URIs, func(u *url.URL) bool { return u.String() == name }):
		return nil
	case isURI(name):
		return fmt.Errorf("the certificate is for %v, not %s", leaf.URIs, name)
	default:
		return leaf.VerifyHostname(name)
	}
}

func isURI(name string) bool {
	u, err := url.Parse(name)
	return err == nil && u.Scheme != "" && u.Host != ""
}
