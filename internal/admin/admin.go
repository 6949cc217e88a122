// Package admin is the admin port: the status page, the API behind it and behind the on-call commands, a client for
// that API, and the debugging routes. It decides who may see what, and knows nothing of Redis, gRPC or rule files.
package admin

import (
	"net/http"
	"net/http/pprof"
	"strings"

	"go.uber.org/zap"

	"envoy-rls/internal/engine"
	"envoy-rls/internal/fleet/gaps"
	"envoy-rls/internal/fleet/history"
	"envoy-rls/internal/fleet/overrides"
	"envoy-rls/internal/fleet/reports"
	"envoy-rls/internal/fleet/tables"
	"envoy-rls/internal/fleet/topups"
	"envoy-rls/internal/rlqs"
)

// Options are the parts of the admin port.
type Options struct {
	Engine    *engine.Engine
	Overrides *overrides.Store
	TopUps    *topups.Store
	Fleet     *reports.Fleet
	History   *history.Journal
	Tables    *tables.Keeper
	Gaps      *gaps.Record
	Quotas    *rlqs.Service
	Redis     func() Redis
	Log       *zap.Logger // changes are warnings, so that a quiet log has them too

	AfterReset func(*engine.Verdict) // hears which counters a reset has cleared

	GRPCAddr, HTTPAddr string // of the other ports, for a first visitor

	RuleDump    http.Handler // /rlconfig
	Stats       http.Handler // /stats
	PublicStats http.Handler // /stats without what is named after clients' values

	Token      string // empty for none: only loopback is then trusted; a line end, as from a file, is dropped
	ReadToken  string // likewise, for callers who may see everything and change nothing
	HideValues bool   // keep clients' values out of overrides and the log
	ShadowMode bool   // the engine lets every call pass
}

type server struct {
	Options
	guard                  guard
	smallSyncs, largeSyncs chan struct{} // have an item for each sync of a table that is under way
}

// NewHandler returns the handler of the admin port.
func NewHandler(options Options) http.Handler {
	s := &server{Options: options, guard: guard{token: strings.TrimSpace(options.Token), readToken: strings.TrimSpace(options.ReadToken)}}
	s.smallSyncs, s.largeSyncs = make(chan struct{}, maxSmallSyncs), make(chan struct{}, 1)
	mux := http.NewServeMux()
	route := func(pattern string, need access, h http.Handler) {
		mux.Handle(pattern, s.guard.require(need, checkAuthor(h)))
	}

	route("GET /{$}", public, page())
	route("GET /assets/", public, page())
	route("GET /rlconfig", public, s.RuleDump)
	route("GET /stats", public, http.HandlerFunc(s.stats))

	route("GET /api/v1/status", direct, withoutBody(s.status))
	route("GET /api/v1/rules", direct, withoutBody(s.rules))
	route("POST /api/v1/explain", direct, withBody(s.explain))

	route("GET /api/v1/top", reader, withoutBody(s.top))
	route("GET /api/v1/quotas", reader, withoutBody(s.quotas))
	route("POST /api/v1/inspect", reader, withBody(s.inspect))
	route("POST /api/v1/usage", reader, withBody(s.usage))
	route("GET /api/v1/overrides", reader, withoutBody(s.listOverrides))
	route("GET /api/v1/top-ups", reader, withoutBody(s.listTopUps))
	route("GET /api/v1/history", reader, withoutBody(s.history))

	route("POST /api/v1/reset", trusted, withBody(s.reset))
	route("POST /api/v1/overrides", trusted, withBody(s.setOverride))
	route("DELETE /api/v1/overrides/{id}", trusted, withoutBody(s.removeOverride))
	route("POST /api/v1/top-ups", trusted, withBody(s.addTopUp))
	route("DELETE /api/v1/top-ups/{id}", trusted, withoutBody(s.removeTopUp))

	route("GET /api/v1/tables", reader, withoutBody(s.listTables))
	route("GET /api/v1/tables/{name}", reader, http.HandlerFunc(s.showTable))
	route("PUT /api/v1/tables/{name}", trusted, slowly(withoutBody(s.syncTable)))
	route("POST /api/v1/tables/{name}/rows", trusted, withBody(s.setRow))
	route("DELETE /api/v1/tables/{name}/rows", trusted, withoutBody(s.removeRow))

	// Not pprof.Cmdline: the arguments may hold Redis's password.
	route("/debug/pprof/", trusted, http.HandlerFunc(pprof.Index))
	route("/debug/pprof/profile", trusted, http.HandlerFunc(pprof.Profile))
	route("/debug/pprof/symbol", trusted, http.HandlerFunc(pprof.Symbol))
	route("/debug/pprof/trace", trusted, http.HandlerFunc(pprof.Trace))
	return closeToOtherPages(mux)
}

func (s *server) stats(w http.ResponseWriter, r *http.Request) {
	if s.guard.grant(r) >= reader {
		s.Stats.ServeHTTP(w, r)
	} else {
		s.PublicStats.ServeHTTP(w, r)
	}
}
