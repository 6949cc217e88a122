package testenv

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"net/url"
	"time"
)

// Cert is a certificate and its key, in memory and as PEM files.
type Cert struct {
	CertFile, KeyFile string
	TLS               tls.Certificate
}

// CA is a certificate authority that lasts for one test.
type CA struct {
	Cert
	Pool *x509.CertPool // trusts this CA alone

	tb TB
}

// NewCA makes an authority with a new key and a name of its own.
func NewCA(tb TB) *CA {
	tb.Helper()
	ca := &CA{Pool: x509.NewCertPool(), tb: tb}
	ca.Cert = ca.sign(&x509.Certificate{
		Subject:               pkix.Name{CommonName: "test CA " + rand.Text()},
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign,
	})
	ca.Pool.AddCert(ca.TLS.Leaf)
	return ca
}

// Issue makes a certificate, good for a server and for a client. Each name is
// an IP address, a URI or a DNS name; the default is localhost and 127.0.0.1.
func (ca *CA) Issue(names ...string) Cert {
	ca.tb.Helper()
	if len(names) == 0 {
		names = []string{"localhost", "127.0.0.1"}
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: names[0]},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	for _, name := range names {
		if ip := net.ParseIP(name); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else if uri, err := url.Parse(name); err == nil && uri.IsAbs() {
			template.URIs = append(template.URIs, uri)
		} else {
			template.DNSNames = append(template.DNSNames, name)
		}
	}
	return ca.sign(template)
}

// sign gives template a new key. A CA's template signs itself.
func (ca *CA) sign(template *x509.Certificate) Cert {
	tb := ca.tb
	tb.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(tb, err)
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	issuer, issuerKey := ca.TLS.Leaf, ca.TLS.PrivateKey
	if template.IsCA {
		issuer, issuerKey = template, key
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, issuer, key.Public(), issuerKey)
	must(tb, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	must(tb, err)

	cert := Cert{
		CertFile: TempFile(tb, "cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}))),
		KeyFile:  TempFile(tb, "key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}))),
	}
	cert.TLS, err = tls.LoadX509KeyPair(cert.CertFile, cert.KeyFile)
	must(tb, err)
	return cert
}
