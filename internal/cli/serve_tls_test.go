package cli

import (
	"net/http"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/testenv"
)

// callTLS makes a call that no rule limits, as a client who trusts ca.
func (p *inProcess) callTLS(ca *testenv.CA, flags ...string) outcome {
	p.t.Helper()
	return p.call(slices.Concat(flags, []string{"--tls-ca", ca.CertFile, "shop", "free=1"})...)
}

func presenting(cert testenv.Cert) []string {
	return []string{"--tls-cert", cert.CertFile, "--tls-key", cert.KeyFile}
}

func TestClientsCheckTheService(t *testing.T) {
	ca := testenv.NewCA(t)
	cert := ca.Issue("rls.example.com")
	p := serveRules(t, twoAYear, "--tls-cert="+cert.CertFile, "--tls-key="+cert.KeyFile)

	assert.Equal(t, exitSuccess, p.callTLS(ca, "--tls-san", "rls.example.com").code)
	assert.Contains(t, p.callTLS(ca).stderr, "127.0.0.1")
	assert.Contains(t, p.callTLS(ca, "--addr", p.grpcAddr[len("127.0.0.1"):]).stderr, "not localhost")
	assert.Contains(t, p.callTLS(testenv.NewCA(t), "--tls-san", "rls.example.com").stderr, "unknown authority")
	assert.Equal(t, exitNegative, p.call("shop", "free=1").code, "plain text")
}

func TestMutualTLSAdmitsOneName(t *testing.T) {
	ca := testenv.NewCA(t)
	cert := ca.Issue()
	for _, name := range []string{"envoy.example.com", "spiffe://example.com/envoy"} {
		p := serveRules(t, twoAYear, "GRPC_SERVER_USE_TLS=true", "GRPC_SERVER_TLS_CERT="+cert.CertFile, "GRPC_SERVER_TLS_KEY="+cert.KeyFile,
			"GRPC_CLIENT_TLS_CACERT="+ca.CertFile, "GRPC_CLIENT_TLS_SAN="+name)

		assert.Equal(t, exitSuccess, p.callTLS(ca, presenting(ca.Issue(name))...).code)
		assert.Equal(t, exitNegative, p.callTLS(ca).code, "no certificate")
		assert.Equal(t, exitNegative, p.callTLS(ca, presenting(ca.Issue(name+"x"))...).code, "another name")
		assert.Equal(t, exitNegative, p.callTLS(ca, presenting(testenv.NewCA(t).Issue(name))...).code, "another CA")
		p.awaitLog("Turned away a client's certificate", 2)

		status, _ := p.postJSON()
		assert.Equal(t, http.StatusNotFound, status)
	}
}

// test/dropin rotates those of xDS.
func TestCertificatesAndCAsRotate(t *testing.T) {
	before, after := testenv.NewCA(t), testenv.NewCA(t)
	cert, next := before.Issue(), after.Issue()
	clientCA := testenv.TempFile(t, "ca.pem", "")
	overwrite := func(path, from string) {
		text, err := os.ReadFile(from)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(path, text, 0o600))
	}
	overwrite(clientCA, before.CertFile)
	p := serveRules(t, twoAYear, "--tls-cert="+cert.CertFile, "--tls-key="+cert.KeyFile, "--tls-client-ca="+clientCA)
	oldClient, newClient := presenting(before.Issue()), presenting(after.Issue())
	assert.Equal(t, exitNegative, p.callTLS(before, newClient...).code)

	overwrite(cert.CertFile, next.CertFile)
	assert.Equal(t, exitSuccess, p.callTLS(before, oldClient...).code, "half way, the old pair still serves")
	p.awaitLog("Keeping the previous TLS files", 1)

	overwrite(cert.KeyFile, next.KeyFile)
	overwrite(clientCA, after.CertFile)
	assert.Equal(t, exitSuccess, p.callTLS(after, newClient...).code)
	assert.Equal(t, exitNegative, p.callTLS(after, oldClient...).code)
}
