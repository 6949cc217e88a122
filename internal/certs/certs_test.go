package certs

import (
	"crypto/tls"
	"errors"
	"net"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"golang.org/x/text/encoding/unicode"

	"envoy-rls/internal/testenv"
)

// connect returns what either side objects to.
func connect(t *testing.T, client, server *tls.Config) (resumed bool, err error) {
	t.Helper()
	listener, err := tls.Listen("tcp", "127.0.0.1:0", server)
	require.NoError(t, err)
	defer listener.Close()
	served := make(chan error)
	go func() {
		conn, err := listener.Accept()
		if err == nil {
			defer conn.Close()
			_, err = conn.Write([]byte{0})
		}
		served <- err
	}()
	raw, err := net.Dial("tcp", listener.Addr().String())
	require.NoError(t, err)
	conn := tls.Client(raw, client)
	_, err = conn.Read(make([]byte, 1))
	_ = conn.Close()
	return conn.ConnectionState().DidResume, errors.Join(err, <-served)
}

func serverFor(t *testing.T, cert testenv.Cert, ca string) *tls.Config {
	t.Helper()
	config, err := Server(Options{Cert: cert.CertFile, Key: cert.KeyFile, CA: ca}, zap.NewNop())
	require.NoError(t, err)
	return config
}

func TestAClientChecksTheName(t *testing.T) {
	ca := testenv.NewCA(t)
	server := serverFor(t, ca.Issue("*.example.com", "192.0.2.1", "spiffe://example.com/rls"), "")
	for _, c := range []struct {
		host    string
		options Options
		problem string
	}{
		{"rls.example.com", Options{}, ""},
		{"192.0.2.1", Options{}, ""},
		{"192.0.2.2", Options{}, "not 192.0.2.2"},
		{"other", Options{}, "not other"},
		{"other", Options{PeerName: "rls.example.com"}, ""},
		{"rls.example.com", Options{PeerName: "other"}, "not other"},
		{"other", Options{PeerName: "spiffe://example.com/rls"}, ""},
		{"rls.example.com", Options{PeerName: "spiffe://example.com/web"}, "not spiffe://example.com/web"},
		{"other", Options{AnyName: true}, ""},
		{"other", Options{AnyName: true, CA: testenv.NewCA(t).CertFile}, "unknown authority"},
	} {
		if c.options.CA == "" {
			c.options.CA = ca.CertFile
		}
		configFor, err := Client(c.options, zap.NewNop())
		require.NoError(t, err)
		if _, err = connect(t, configFor(c.host), server); c.problem == "" {
			assert.NoError(t, err, c)
		} else {
			assert.ErrorContains(t, err, c.problem, c)
		}
	}
}

func TestAResumedSessionDoesNotOutliveItsCA(t *testing.T) {
	ca := testenv.NewCA(t)
	server := serverFor(t, ca.Issue(), ca.CertFile)
	client := &tls.Config{
		RootCAs: ca.Pool, ServerName: "localhost", Certificates: []tls.Certificate{ca.Issue().TLS},
		ClientSessionCache: tls.NewLRUClientSessionCache(1),
	}
	for _, want := range []bool{false, true} {
		resumed, err := connect(t, client, server)
		require.NoError(t, err)
		require.Equal(t, want, resumed)
	}
	require.NoError(t, os.Rename(testenv.NewCA(t).CertFile, ca.CertFile))
	_, err := connect(t, client, server)
	assert.ErrorContains(t, err, "unknown authority")
}

func TestFilesThatGoBadAreReportedOnceAndNotUsed(t *testing.T) {
	cert := testenv.NewCA(t).Issue()
	core, logged := observer.New(zap.WarnLevel)
	config, err := Server(Options{Cert: cert.CertFile, Key: cert.KeyFile}, zap.New(core))
	require.NoError(t, err)
	require.NoError(t, os.Remove(cert.KeyFile))
	for range 3 {
		served, err := config.GetCertificate(nil)
		require.NoError(t, err)
		assert.Equal(t, cert.TLS.Certificate, served.Certificate)
	}
	assert.Equal(t, 1, logged.Len())
}

func TestMistakesAreNamed(t *testing.T) {
	ca := testenv.NewCA(t)
	cert := ca.Issue()
	for want, options := range map[string]Options{
		"needs a certificate":      {},
		"must be given together":   {Cert: cert.CertFile},
		"no such file":             {Cert: cert.CertFile, Key: cert.KeyFile + "x"},
		"does not match":           {Cert: cert.CertFile, Key: ca.KeyFile},
		"holds no PEM certificate": {Cert: cert.CertFile, Key: cert.KeyFile, CA: ca.KeyFile},
		"only with a CA":           {Cert: cert.CertFile, Key: cert.KeyFile, PeerName: "envoy"},
	} {
		_, err := Server(options, zap.NewNop())
		assert.ErrorContains(t, err, want)
	}
}

func TestFilesSavedOnWindows(t *testing.T) {
	ca := testenv.NewCA(t)
	cert := ca.Issue()
	for _, path := range []string{ca.CertFile, cert.CertFile, cert.KeyFile} {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		saved := "\ufeff" + testenv.Replace(t, string(text), "\n", "\r\n")
		if path == cert.KeyFile { // as PowerShell's > writes it
			saved, err = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewEncoder().String(saved)
			require.NoError(t, err)
		}
		require.NoError(t, os.WriteFile(path, []byte(saved), 0o600))
	}
	configFor, err := Client(Options{Cert: cert.CertFile, Key: cert.KeyFile, CA: ca.CertFile}, zap.NewNop())
	require.NoError(t, err)
	_, err = connect(t, configFor("localhost"), serverFor(t, cert, ca.CertFile))
	assert.NoError(t, err)
}
