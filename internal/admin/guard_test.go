package admin

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// routes has every route but those that profile for some seconds, which share the guard of pprof's index.
var routes = map[string]access{
	"GET /": public, "GET /assets/main.js": public, "GET /rlconfig": public, "GET /stats": public,
	"GET /api/v1/status": direct, "GET /api/v1/rules": direct, "POST /api/v1/explain": direct,
	"GET /api/v1/top": reader, "POST /api/v1/inspect": reader, "GET /api/v1/overrides": reader, "GET /api/v1/history": reader,
	"GET /api/v1/quotas": reader,
	"POST /api/v1/reset": trusted, "POST /api/v1/overrides": trusted, "DELETE /api/v1/overrides/1": trusted,
	"GET /api/v1/tables": reader, "GET /api/v1/tables/t": reader,
	"PUT /api/v1/tables/t": trusted, "POST /api/v1/tables/t/rows": trusted, "DELETE /api/v1/tables/t/rows": trusted,
	"GET /debug/pprof/": trusted, "GET /debug/pprof/heap": trusted, "GET /debug/pprof/symbol": trusted,
}

func TestWhoMayUseWhichRoute(t *testing.T) {
	remote := caller{peer: "192.0.2.7:4000", host: "ratelimit:6070"}
	for name, c := range map[string]struct {
		from            caller
		without, within access // when the service has no token, and when it has the token "secret"
	}{
		"localhost":                     {local, trusted, trusted},
		"loopback by address":           {caller{peer: local.peer, host: "127.0.0.1:6070"}, trusted, trusted},
		"IPv6 loopback":                 {caller{peer: "[::1]:4000", host: "[::1]:6070"}, trusted, trusted},
		"a rebound name":                {caller{peer: local.peer, host: "rebound.example:6070"}, nothing, nothing},
		"a name that starts the same":   {caller{peer: local.peer, host: "localhost.example"}, nothing, nothing},
		"the unspecified address":       {caller{peer: local.peer, host: "0.0.0.0:6070"}, direct, direct},
		"Istio's sidecar":               {caller{peer: "127.0.0.6:4000", host: "localhost"}, direct, direct},
		"a proxy on this host":          {local.with("X-Forwarded-For", "192.0.2.7"), direct, direct},
		"remote, claiming localhost":    {caller{peer: remote.peer, host: "localhost"}, direct, direct},
		"remote, by address":            {caller{peer: remote.peer, host: "192.0.2.1:6070"}, direct, direct},
		"remote, by name":               {remote, public, public},
		"remote, with the token":        {remote.with("Authorization", "bearer secret"), public, trusted},
		"remote, with part of a token":  {remote.with("Authorization", "Bearer secre"), public, public},
		"remote, with an empty token":   {remote.with("Authorization", "Bearer "), public, public},
		"remote, with the wrong scheme": {remote.with("Authorization", "Basic secret"), public, public},
	} {
		t.Run(name, func(t *testing.T) {
			open, locked := newPort(t, shop, Options{}), newPort(t, shop, Options{Token: "secret\n"})
			for route, need := range routes {
				assert.Equal(t, c.without < need, open.send(c.from, route, "").Code == http.StatusForbidden, route)
				assert.Equal(t, c.within < need, locked.send(c.from, route, "").Code == http.StatusUnauthorized, route)
			}
			assert.Equal(t, c.within == trusted, locked.send(c.from, "GET /stats", "").Body.String() == "all stats")
		})
	}
}

func TestTheReadOnlyTokenSeesEverythingAndChangesNothing(t *testing.T) {
	remote := caller{peer: "192.0.2.7:4000", host: "ratelimit:6070"}
	for _, options := range []Options{{ReadToken: "look\n"}, {ReadToken: "look", Token: "secret"}} {
		p := newPort(t, shop, options)
		for route, need := range routes {
			for _, from := range []caller{remote, local} {
				w := p.send(from.with("Authorization", "Bearer look"), route, "")
				assert.Equal(t, need == trusted, w.Code == http.StatusForbidden, route)
				assert.Equal(t, need == trusted, strings.Contains(w.Body.String(), "the token is read-only"), route)
				assert.NotEqual(t, http.StatusUnauthorized, w.Code, route)
			}
		}
		assert.Equal(t, http.StatusUnauthorized, p.send(remote, "GET /api/v1/top", "").Code)
		assert.Equal(t, http.StatusUnauthorized, p.send(remote.with("Authorization", "Bearer loo"), "GET /api/v1/top", "").Code)
	}
}

func TestOtherPagesMayOnlyLinkToTheStatusPage(t *testing.T) {
	p := newPort(t, shop, Options{})
	for _, from := range []caller{
		local.with("Sec-Fetch-Site", "cross-site"), local.with("Sec-Fetch-Site", "same-site"),
		local.with("Origin", "http://localhost:3000"), local.with("Origin", "null"),
	} {
		for route := range routes {
			ofPage := route == "GET /" || route == "GET /assets/main.js"
			assert.Equal(t, !ofPage, p.send(from, route, "").Code == http.StatusForbidden, "%s with %v", route, from.header)
		}
	}
	assert.Equal(t, http.StatusOK, p.send(local.with("Sec-Fetch-Site", "same-origin"), "GET /api/v1/top", "").Code)
	assert.Contains(t, p.send(local, "GET /", "").Header().Get("Content-Security-Policy"), "frame-ancestors 'none'")
}

func TestTheCommandLineIsNotServed(t *testing.T) {
	assert.Equal(t, http.StatusNotFound, newPort(t, shop, Options{}).send(local, "GET /debug/pprof/cmdline", "").Code)
}

func TestWhatNeedsNoTrustHoldsNoClientsValue(t *testing.T) {
	p := newPort(t, shop, Options{})
	p.allowed(5, inShop("user=alice"))
	p.allowed(1, inShop("usr=alice"))
	ask[struct{}](p, "POST /api/v1/overrides", `{"domain": "shop", "descriptor": "user=alice", "amount": 1, "for": "1h"}`)
	assert.Contains(t, p.send(local, "GET /api/v1/top", "").Body.String(), "alice")
	for route, need := range routes {
		if need < reader {
			assert.NotContains(t, p.send(local, route, `{"domain": "shop", "descriptor": "user=bob"}`).Body.String(), "alice", route)
		}
	}
}
