package admin

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"envoy-rls/internal/config/configtest"
	"envoy-rls/internal/desc"
	"envoy-rls/internal/engine"
	"envoy-rls/internal/fleet/board"
	"envoy-rls/internal/fleet/board/boardtest"
	"envoy-rls/internal/fleet/gaps"
	"envoy-rls/internal/fleet/history"
	"envoy-rls/internal/fleet/overrides"
	"envoy-rls/internal/fleet/reports"
	"envoy-rls/internal/fleet/tables"
	"envoy-rls/internal/fleet/topups"
	"envoy-rls/internal/membackend"
	"envoy-rls/internal/rlqs"
	"envoy-rls/internal/telemetry/top"
)

const shop = `
domain: shop
failure_mode: local
algorithm: token_bucket
descriptors:
  - {key: user, rate_limit: {name: free, requests_per_unit: 2, unit: day}}
  - {key: login, failure_mode: closed, rate_limit: {requests_per_unit: 1, unit: day, cooldown: 72h}}
  - key: api_key
    rate_limits: [{name: burst, requests_per_unit: 1, unit: day}, {name: month, requests_per_unit: 3, unit: month}]
  - {key: office, exempt: true}
`

// port is an admin port on an engine in memory. Nothing runs in the background.
type port struct {
	Options
	t       *testing.T
	handler http.Handler
	link    *boardtest.Link // to the overrides' board
	logs    *observer.ObservedLogs
}

func newPort(t *testing.T, rules string, options Options) *port {
	core, logs := observer.New(zap.InfoLevel)
	p := &port{Options: options, t: t, link: &boardtest.Link{Board: board.NewMemory()}, logs: logs}
	p.Log = zap.New(core)
	p.Engine = engine.New(engine.Options{Store: membackend.New(1000, nil)})
	p.Engine.SetRules(configtest.Rules(t, "rules.yaml", rules))
	p.Overrides = overrides.NewStore(p.link, tables.NewOwn(nil, "ended", p.Log, nil), p.Engine, p.Log)
	p.TopUps = topups.NewStore(nil, p.Engine, p.Log)
	p.Gaps = gaps.New(tables.NewOwn(nil, "gaps", p.Log, nil), nil, p.Log)
	p.Fleet = reports.New(reports.Options{
		Board: board.NewMemory(), LongBoard: board.NewMemory(), WatchBoard: board.NewMemory(),
		Top: top.New(desc.Viewer{Hide: p.HideValues}), Rules: p.Engine.Rules,
		Replica: func() reports.Replica { return reports.Replica{Name: "a"} },
	})
	p.History = history.New(history.Options{Store: new(history.Memory), Replica: "a", HideValues: p.HideValues, Log: p.Log})
	p.Tables = tables.New(tables.Options{Names: board.NewMemory(), Enforce: p.Engine.SetTables, Log: p.Log})
	p.AfterReset = func(*engine.Verdict) {}
	p.Quotas = rlqs.NewService(rlqs.Options{Engine: p.Engine, Logger: p.Log, Boards: func(string) board.Board { return board.NewMemory() }})
	p.Redis = func() Redis { return Redis{State: NoRedis} }
	p.RuleDump, p.Stats, p.PublicStats = saying("rules"), saying("all stats"), saying("public stats")
	p.handler = NewHandler(p.Options)
	return p
}

func saying(text string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) })
}

// allowed makes calls, and returns how many passed.
func (p *port) allowed(calls int, t Target) (passed int) {
	call, err := t.Call()
	require.NoError(p.t, err)
	for range calls {
		v := p.Engine.Decide(call, time.Now())
		p.Fleet.Observe(v.Call(), v, 0)
		if v.Code == engine.Allowed {
			passed++
		}
	}
	return passed
}

func inShop(descriptor string) Target { return Target{Domain: "shop", Descriptor: descriptor} }

// caller is where a request comes from, and what it says about itself.
type caller struct {
	peer, host string
	header     http.Header
}

var local = caller{peer: "127.0.0.1:4000", host: "localhost:6070"}

func (c caller) with(name, value string) caller {
	c.header = http.Header{name: {value}}
	return c
}

// send hands a request, such as "GET /", to the handler. No network is involved.
func (p *port) send(from caller, route, body string) *httptest.ResponseRecorder {
	method, path, _ := strings.Cut(route, " ")
	r := httptest.NewRequest(method, path, strings.NewReader(body))
	r.RemoteAddr, r.Host = from.peer, from.host
	if from.header != nil {
		r.Header = from.header
	}
	w := httptest.NewRecorder()
	p.handler.ServeHTTP(w, r)
	return w
}

// ask wants success.
func ask[A any](p *port, route, body string) (answer A) {
	p.t.Helper()
	w := p.send(local, route, body)
	require.Equal(p.t, http.StatusOK, w.Code, w.Body.String())
	require.NoError(p.t, json.Unmarshal(w.Body.Bytes(), &answer))
	return answer
}

func (p *port) client() Client {
	server := httptest.NewServer(p.handler)
	p.t.Cleanup(server.Close)
	return Client{Addr: server.URL}
}
