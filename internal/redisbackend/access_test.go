package redisbackend

import (
	"crypto/tls"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"envoy-rls/internal/certs"
	"envoy-rls/internal/fleet/board"
	"envoy-rls/internal/fleet/board/boardtest"
	"envoy-rls/internal/limits/algo"
	"envoy-rls/internal/redisbackend/redisconn"
	"envoy-rls/internal/store"
	"envoy-rls/internal/testenv"
	"envoy-rls/internal/testenv/redistest"
)

func addUser(s *redistest.Server, rules string) {
	args := []any{"acl", "setuser"}
	for rule := range strings.FieldsSeq(rules) {
		args = append(args, rule)
	}
	s.Do(args...)
}

func documented(t *testing.T, pattern string) string {
	match := regexp.MustCompile(pattern).FindStringSubmatch(testenv.RepoFile(t, "docs/redis.md"))
	require.NotNil(t, match, pattern)
	return match[1]
}

func TestTheDocumentedACLIsEnough(t *testing.T) {
	t.Parallel()
	server, cluster := redistest.Start(t), redistest.StartCluster(t, 1)
	for topology, d := range map[redisconn.Topology]struct {
		*redistest.Server
		db string
	}{redisconn.Single: {server, "2"}, redisconn.Cluster: {cluster.Primaries[0], "0"}} {
		addUser(d.Server, documented(t, `ACL SETUSER (rls on >PASSWORD .*)`))
		b := connect(t, "redis://rls:PASSWORD@"+d.Addr+"/"+d.db, func(o *Options) { o.Prefix = "PREFIX" })
		assert.Equal(t, topology, b.State().Topology)

		for _, algorithm := range algo.Rates {
			for _, action := range []store.Kind{store.Take, store.Refund, store.Clear} {
				c := take(algorithm.String(), 1, 10)
				c.Algorithm, c.Kind = algorithm, action
				require.NoError(t, b.decide(c).Err)
			}
		}
		reservesAndSettles(t, b, b)
		shared := b.Board("notes")
		require.NoError(t, shared.Post(t.Context(), board.Note{Name: "a", TTL: time.Hour}))
		require.NoError(t, shared.Remove(t.Context(), "a"))
		require.NoError(t, shared.Post(t.Context(), board.Note{Name: "b", TTL: time.Hour}))
		boardtest.CountAndSum(t, b.Board("numbers"))
		b.stop()
		assert.Empty(t, d.Do("acl", "log").Val())
		assert.NotEmpty(t, d.Info("db"+d.db))
	}
}

func TestRefusedAccessIsExplainedOnceAndWithoutThePassword(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	addUser(server, "u1 on >secret ~* +@all")
	addUser(server, "no-scripts on >secret ~* +@all -@scripting")
	addUser(server, "other-keys on >secret ~other* +@all")
	locked := redistest.Start(t, "--requirepass", "secret")

	for _, url := range []string{
		"u1:secret2@" + server.Addr, "no-scripts:secret@" + server.Addr,
		"other-keys:secret@" + server.Addr, locked.Addr, ":secret2@" + locked.Addr,
	} {
		b := launch(t, "redis://"+url)
		b.awaitLog("check the user, the password and the ACL")
		require.ErrorIs(t, b.decide(take("a", 1, 1)).Err, store.ErrDown, url)

		b.seen.errors.Clear()
		testenv.Eventually(t, "another try", func() bool { return b.seen.saw("login") || b.seen.saw("forbidden") })
		assert.Equal(t, 1, b.logs.Len(), url)
		assert.NotContains(t, fmt.Sprintf("%+v %+v", b.logs.All()[0].ContextMap(), b.State()), "secret", url)
		b.stop()
	}
}

func TestThePasswordFileMayRotate(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	addUser(server, "u1 on >first ~* +@all")
	file := testenv.TempFile(t, "password", "first\n")
	b := connect(t, "redis://u1@"+server.Addr, func(o *Options) { o.PasswordFile = file })

	addUser(server, "u1 resetpass >second")
	server.Do("client", "kill", "user", "u1")
	testenv.Eventually(t, "a refused login", func() bool {
		b.decide(take("b", 1, 1)) // An idle backend does not notice.
		return b.logs.FilterMessageSnippet("check the user").Len() > 0
	})
	require.NoError(t, os.WriteFile(file, []byte("\ufeffsecond\r\n"), 0o600))
	b.awaitUp()
	require.NoError(t, b.decide(take("a", 1, 1)).Err)

	_, err := New(Options{Options: redisconn.Options{Target: b.Options().Target, PasswordFile: file + ".missing"}})
	assert.ErrorIs(t, err, os.ErrNotExist)
}

func TestAPasswordFromElsewhereIsThatOfTheUserInTheURL(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, "--requirepass", "other", "--user", "u1", "on", ">secret", "~*", "+@all")
	password, both := testenv.TempFile(t, "password", "secret\n"), testenv.TempFile(t, "auth", "u1:secret\n")
	for _, change := range []func(*Options){
		func(o *Options) { o.Target.SetAuth("secret", "") },
		func(o *Options) { o.PasswordFile = password },
		func(o *Options) { o.AuthFile = password },
		func(o *Options) { o.Target.Username, o.AuthFile = "", both },
	} {
		require.NoError(t, launch(t, "redis://u1@"+server.Addr, change).decide(take("a", 1, 100)).Err)
	}
}

func TestSentinelsHaveTheirOwnCredentials(t *testing.T) {
	t.Parallel()
	s := redistest.StartSentinels(t, 1, "user default off", "user watcher on >other "+documented(t, "A Sentinel's user needs `(.*)`"))
	addUser(s.Primary, "u1 on >secret ~* +@all")
	url := strings.Replace(s.URL, "://", "://u1:secret@", 1)

	launch(t, url).awaitLog("check the user")
	b := connect(t, url+"?sentinel_username=watcher&sentinel_password=other")
	require.NoError(t, b.decide(take("a", 1, 1)).Err)
	assert.Contains(t, s.Primary.Do("client", "list").Val(), "user=u1")
}

func trusting(ca *testenv.CA) func(*Options) {
	config := &tls.Config{RootCAs: ca.Pool, Certificates: []tls.Certificate{ca.Issue().TLS}}
	return func(o *Options) { o.TLS = func(string) *tls.Config { return config } }
}

func TestTLS(t *testing.T) {
	t.Parallel()
	ca := testenv.NewCA(t)
	_, addr := redistest.StartTLS(t, ca)
	url := "rediss://" + addr

	b := connect(t, url, trusting(ca))
	require.NoError(t, b.decide(take("a", 1, 1)).Err)

	assert.Contains(t, launch(t, url).awaitLog("Redis is down").ContextMap()["error"], "certificate")
	anonymous := launch(t, url, func(o *Options) { o.TLS = func(string) *tls.Config { return &tls.Config{RootCAs: ca.Pool} } })
	assert.ErrorIs(t, anonymous.decide(take("a", 1, 1)).Err, store.ErrDown)
}

func TestAClusterNodeMayHaveTheSeedsName(t *testing.T) {
	t.Parallel()
	ca := testenv.NewCA(t)
	own := ca.Issue()
	fromFiles, err := certs.Client(certs.Options{CA: ca.CertFile, Cert: own.CertFile, Key: own.KeyFile}, zap.NewNop())
	require.NoError(t, err)
	cert := ca.Issue("localhost")
	node, addr := redistest.StartTLS(t, ca, "--tls-cert-file", cert.CertFile, "--tls-key-file", cert.KeyFile, "--tls-cluster", "yes",
		"--cluster-enabled", "yes", "--cluster-port", strconv.Itoa(testenv.FreePort(t)), "--cluster-announce-ip", "127.0.0.1")
	node.Do("cluster", "addslotsrange", 0, 16383)

	for _, change := range []func(*Options){trusting(ca), func(o *Options) { o.TLS = fromFiles }} {
		b := connect(t, "rediss+cluster://"+strings.Replace(addr, "127.0.0.1", "localhost", 1), change)
		assert.Equal(t, addr, b.State().Shards[0].Addr)
		require.NoError(t, b.decide(take("a", 1, 100)).Err)

		byAddress := launch(t, "rediss+cluster://"+addr, change)
		assert.Contains(t, byAddress.awaitLog("Redis is down").ContextMap()["error"], "certificate")
	}
}
