package generated

import (
	"crypto/hmac"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/testenv"
)

var viaAuthz = []string{"--via", "authz"}

func TestBothAPIsAnswerAlike(t *testing.T) {
	t.Parallel()
	const rules = `
domain: shop
headers: draft-11
body: problem
attributes: {user: {header: x-user}}
limits:
  - {name: each, per: user, rate: 1/year}
`
	s := start(t, rules, nil, "--log-level", "debug")
	answers := map[string][]testenv.Response{}
	for _, via := range []string{"ratelimit", "authz"} {
		e := s.envoy("--via", via)
		for range 2 {
			r := send(t, e, "GET /?session=private", "X-User: "+via, "Cookie: private\xff", "Authorization: Bearer private")
			r.Header.Del("Date")
			r.Header.Del("X-Envoy-Upstream-Service-Time")
			assert.Contains(t, r.Header.Get("RateLimit"), `"each";r=0;t=`)
			answers[via] = append(answers[via], r)
		}
	}
	for i, want := range answers["ratelimit"] {
		got := answers["authz"][i]
		assert.Equal(t, passing(1)[i], got.Status)
		assert.Equal(t, len(want.Header), len(got.Header), "%v\n%v", want.Header, got.Header)
		for _, name := range []string{"Content-Type", "RateLimit-Policy", "X-Envoy-Ratelimited"} {
			assert.Equal(t, want.Header.Values(name), got.Header.Values(name))
		}
	}
	refusal := answers["authz"][1]
	assert.Contains(t, refusal.Body, `"limit":"each","retry_after":`+refusal.Header.Get("Retry-After"))
	assert.Contains(t, run(t, "top", "--admin", s.AdminAddr), "user=authz")
	assert.NotContains(t, s.Output(), "private")
}

const signingKey = "a key that only these tests use!"

func bearer(claims string) string {
	encode := base64.RawURLEncoding.EncodeToString
	signed := encode([]byte(`{"alg":"HS256"}`)) + "." + encode([]byte(claims))
	mac := hmac.New(sha256.New, []byte(signingKey))
	mac.Write([]byte(signed))
	return "Authorization: Bearer " + signed + "." + encode(mac.Sum(nil))
}

func TestBothAPIsCountOnTheSameCounters(t *testing.T) {
	t.Parallel()
	const rules = `
domain: "shop's \"100%\" ]] \\ é"
attributes:
  case: {header: x-case}
  user: {header: x-user}
  agent: {header: user-agent}
  page: {query: page}
  account: {claim: "it's \"id\" %A% \\"}
limits:
  - {name: path, when: {case: path}, per: path, rate: 1/year}
  - {name: host, when: {case: host}, per: [host, method], rate: 1/year}
  - {name: user, when: {case: user*}, per: [case, user], rate: 1/year}
  - {name: agent, when: {case: agent}, per: agent, rate: 1/year}
  - {name: page, when: {case: page}, per: page, rate: 1/year}
  - {name: address, when: {case: address*}, per: [case, address], rate: 1/year}
  - {name: account, when: {case: account}, per: account, rate: 1/year}
`
	s := start(t, rules, nil)
	keys := testenv.TempFile(t, "keys.json", `{"keys":[{"kty":"oct","k":"`+base64.RawURLEncoding.EncodeToString([]byte(signingKey))+`"}]}`)
	flags := []string{"--trusted-hops", "2", "--jwks", keys}
	byRateLimit, byAuthz := s.envoy(flags...), s.envoy(append(flags, viaAuthz...)...)
	// Meshes do not set this.
	asInAMesh := s.envoyWith(testenv.Replace(t, generate(t, s.rules, append(flags, viaAuthz...)...), "encode_raw_headers: true", "encode_raw_headers: false"))
	account := func(id string) string { return bearer(`{"it's \"id\" %A% \\":` + id + `}`) }

	// Each row is one client, spelt in several ways: a line and headers.
	for _, client := range [][]string{
		{"GET /a/b|X-Case: path", "GET //a/./c/../%62/?x=1|X-Case: path", "GET /A;v=1/b|X-Case: path"},
		{"GET /a/c|X-Case: path", "GET http://shop.example/a/c|X-Case: path"},
		{"PUT /|X-Case: host|Host: a.example", "PUT /|X-Case: host|Host: A.Example.:8443"},
		{"GET /|X-Case: user|X-User: u1", "GET /|X-Case: user|X-User: u1|X-User: u2", "GET /|X-Case: user|x-USER:   u1  "},
		{"GET /|X-Case: user-none", "GET /|X-Case: user-none|X-User:", "GET /|X-Case: user-none|X-User:|X-User: u3"},
		{"GET /|X-Case: agent|User-Agent: A (b, c)"}, {"GET /|X-Case: agent|User-Agent: A (b, d)"},
		{"GET /?page=a+b|X-Case: page", "GET /?x=1&pag%65=a%20b&page=c|X-Case: page"},
		{"GET /|X-Case: address|X-Forwarded-For: 192.0.2.1, 10.0.0.1", "GET /|X-Case: address|X-Forwarded-For: 192.0.2.9,::ffff:192.0.2.1|X-Forwarded-For: 10.0.0.2"},
		{"GET /|X-Case: address|X-Forwarded-For: 2001:db8::1, 10.0.0.1", "GET /|X-Case: address|X-Forwarded-For: 2001:DB8::2, 127.0.0.1"},
		{"GET /|X-Case: address", "GET /|X-Case: address|X-Forwarded-For: 192.0.2.3", "GET /|X-Case: address|X-Forwarded-For: junk, 10.0.0.1"},
		{"GET /|X-Case: account|" + account(`"123456789012"`), "GET /|X-Case: account|" + account("123456789012")},
		{"GET /|X-Case: account|" + account("123456789013")},
		{"GET /|X-Case: account", "GET /|X-Case: account|" + account(`["a"]`)},
	} {
		ask := func(e *testenv.Envoy, request string) int {
			lines := strings.Split(request, "|")
			return send(t, e, lines[0], lines[1:]...).Status
		}
		assert.Equal(t, passed, ask(byAuthz, client[0]), client[0])
		for _, request := range client {
			assert.Equal(t, []int{refused, refused, refused}, []int{ask(byRateLimit, request), ask(byAuthz, request), ask(asInAMesh, request)}, request)
		}
	}
	for _, user := range []string{"\xff\xfe", "\xff\xfd", "a,b", "a,c"} {
		assert.Equal(t, passing(1), statuses(t, []*testenv.Envoy{byAuthz, byRateLimit}, 2, "GET /", "X-Case: user", "X-User: "+user), "%q", user)
	}
	assert.Equal(t, passing(1), statuses(t, []*testenv.Envoy{asInAMesh}, 2, "GET /", "X-Case: user", "X-User: \xff"))
	assert.NotContains(t, s.Metrics(), "envoy_rls_outdated_envoy_calls_total{")
}

func TestWithoutTheServiceTheDomainsFailureModeDecides(t *testing.T) {
	t.Parallel()
	for mode, want := range map[string]int{"local": passed, "closed": http.StatusInternalServerError} {
		s := &site{t: t, Service: &testenv.Service{GRPCAddr: testenv.FreeAddr(t)}, upstream: testenv.StartUpstream(t, nil)}
		s.rules = testenv.TempFile(t, "rules.yaml", fmt.Sprintf("domain: shop\nfailure_mode: %s\nlimits: [{name: all, rate: 1/year}]", mode))
		assert.Equal(t, []int{want, want}, statuses(t, []*testenv.Envoy{s.envoy(), s.envoy(viaAuthz...)}, 2, "GET /"), mode)
	}
}

func TestALimitThatNeedsARequestsEndMeetsACheck(t *testing.T) {
	t.Parallel()
	const rules = "domain: shop\nlimits:\n  - {name: slow, in_flight: 1}\n  - {name: work, rate: 30/year, cost: tokens, estimate: 10}\n"
	s := start(t, rules, nil)
	e := s.envoyWith(generate(t, testenv.TempFile(t, "older.yaml", "domain: shop\nlimits: [{name: all, rate: 1/year}]"), viaAuthz...))
	assert.Equal(t, passing(3), statuses(t, []*testenv.Envoy{e}, 4, "GET /"))
	s.awaitStatus("Some limits need more than Envoy sends by the authorization API")
}

func TestBothAPIsNameAPeerAndReadMetadataAlike(t *testing.T) {
	t.Parallel()
	const rules = `
domain: shop
attributes: {org: {metadata: [auth, org, id]}}
limits:
  - {name: peers, when: {peer: ["spiffe://mesh/*", "*.example"], org: "1234567890"}, per: peer, rate: 1/year}
`
	s, ca := start(t, rules, nil), testenv.NewCA(t)
	own := ca.Issue()
	tlsFirst := fmt.Sprintf(`        - transport_socket:
            name: tls
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.DownstreamTlsContext
              common_tls_context:
                tls_certificates: [{certificate_chain: {filename: %q}, private_key: {filename: %q}}]
                validation_context: {trusted_ca: {filename: %q}}
          filters:`, own.CertFile, own.KeyFile, ca.CertFile)
	const metadataFirst = `http_filters:
                  - name: metadata
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.set_metadata.v3.Config
                      metadata: [{metadata_namespace: auth, value: {org: {id: 1234567890}}}]`
	var urls []string
	for _, via := range []string{"ratelimit", "authz"} {
		config := testenv.Replace(t, generate(t, s.rules, "--via", via), "        - filters:", tlsFirst)
		urls = append(urls, strings.Replace(s.envoyWith(testenv.Replace(t, config, "http_filters:", metadataFirst)).URL, "http", "https", 1))
	}
	for _, names := range [][]string{{"a.example", "spiffe://mesh/a", "spiffe://mesh/b"}, {"spiffe://mesh/b"}, {"a.example", "b.example"}} {
		config := &tls.Config{RootCAs: ca.Pool, Certificates: []tls.Certificate{ca.Issue(names...).TLS}}
		client := http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}
		var got []int
		for _, url := range urls {
			response, err := client.Get(url)
			require.NoError(t, err)
			require.NoError(t, response.Body.Close())
			got = append(got, response.StatusCode)
		}
		assert.Equal(t, passing(1), got, names)
	}
}
