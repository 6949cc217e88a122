package certs

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"sync"

	"go.uber.org/zap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// material is what the files hold.
type material struct {
	own   tls.Certificate // empty if there is none
	roots *x509.CertPool
}

// contents are the bytes of the files.
type contents struct{ cert, key, ca string }

// files reads on every use, which costs little beside a handshake, and parses when the bytes have changed. Unlike a
// file's time, its bytes cannot be fooled by the way Kubernetes swaps a Secret.
type files struct {
	options   Options
	baseRoots func() *x509.CertPool
	log       *zap.Logger

	mu       sync.Mutex
	parsed   contents
	material *material
	problem  string // the last one logged
}

func watch(o Options, baseRoots func() *x509.CertPool, log *zap.Logger) (*files, error) {
	if (o.Cert == "") != (o.Key == "") {
		return nil, errors.New("a certificate and its key must be given together")
	}
	f := &files{options: o, baseRoots: baseRoots, log: log}
	return f, f.refresh()
}

// current returns the last good material. Half way through a rotation, a certificate may not match its key.
func (f *files) current() *material {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch err := f.refresh(); {
	case err == nil:
		f.problem = ""
	case err.Error() != f.problem:
		f.problem = err.Error()
		f.log.Warn("Keeping the previous TLS files", zap.Error(err))
	}
	return f.material
}

func (f *files) refresh() error {
	var now contents
	o := f.options
	if err := errors.Join(read(o.Cert, &now.cert), read(o.Key, &now.key), read(o.CA, &now.ca)); err != nil {
		return err
	}
	if f.material != nil && now == f.parsed {
		return nil
	}
	m := &material{roots: f.baseRoots()}
	if o.CA != "" && !m.roots.AppendCertsFromPEM([]byte(now.ca)) {
		return fmt.Errorf("%s holds no PEM certificate", o.CA)
	}
	if o.Cert != "" {
		var err error
		if m.own, err = tls.X509KeyPair([]byte(now.cert), []byte(now.key)); err != nil {
			return fmt.Errorf("%s and %s: %w", o.Cert, o.Key, err)
		}
	}
	f.parsed, f.material = now, m
	return nil
}

func read(path string, into *string) error {
	if path == "" {
		return nil
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	*into, _, err = transform.String(unicode.BOMOverride(transform.Nop), string(data)) // After a mark, PEM would skip the first block.
	return err
}
