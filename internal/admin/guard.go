package admin

import (
	"crypto/sha256"
	"crypto/subtle"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strings"
)

// access is how far a request is trusted. Each level includes those before it.
type access int

const (
	nothing access = iota // came over loopback under another's host name, as a page that has rebound its name does
	public                // may read the page's files, /rlconfig and /stats, as anyone may with envoyproxy/ratelimit
	direct                // names the service by address, which no rebinding page can: may read status and rules
	reader                // has the read-only token: may see clients' values
	trusted               // may change things, and run profiles
)

type guard struct{ token, readToken string }

func (g guard) grant(r *http.Request) access {
	host := (&url.URL{Host: r.Host}).Hostname()
	addr, err := netip.ParseAddr(host)
	// Not 0.0.0.0: it reaches loopback too, but browsers do not say there which page sent a request.
	localhost := strings.EqualFold(host, "localhost") || addr.IsLoopback()
	switch loopback := fromLoopback(r); {
	case hasToken(r, g.readToken): // Even on loopback, so that a dashboard in the same pod is held to it.
		return reader
	case hasToken(r, g.token), loopback && localhost:
		return trusted
	case localhost, err == nil:
		return direct
	case loopback:
		return nothing
	default:
		return public
	}
}

// hasToken compares digests, so that not even the token's length shows in the time taken.
func hasToken(r *http.Request, wanted string) bool {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	got, want := sha256.Sum256([]byte(token)), sha256.Sum256([]byte(wanted))
	return wanted != "" && strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare(got[:], want[:]) == 1
}

// fromLoopback is false for what a proxy on this host relays from elsewhere. Istio's sidecar connects from 127.0.0.6,
// so the rest of 127.0.0.0/8 does not count; other proxies give themselves away by a header.
func fromLoopback(r *http.Request) bool {
	peer, _ := netip.ParseAddrPort(r.RemoteAddr) // If it is no address, it is neither of those below.
	relayed := slices.ContainsFunc([]string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Proto", "X-Real-Ip"},
		func(name string) bool { return r.Header.Get(name) != "" })
	_, overSocket := r.Context().Value(http.LocalAddrContextKey).(*net.UnixAddr)
	addr := peer.Addr().Unmap()
	return !relayed && (overSocket || addr == netip.AddrFrom4([4]byte{127, 0, 0, 1}) || addr == netip.IPv6Loopback())
}

func (g guard) require(need access, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch granted := g.grant(r); {
		case granted >= need:
			next.ServeHTTP(w, r)
		case granted == reader:
			writeError(w, fail(http.StatusForbidden, "the token is read-only: this needs the service's --admin-token"))
		case g.token == "" && (g.readToken == "" || need == trusted):
			writeError(w, fail(http.StatusForbidden,
				"this is served only to localhost: reach it there, as with kubectl port-forward, or start the service with --admin-token"))
		case r.Header.Get("Authorization") == "":
			w.Header().Set("WWW-Authenticate", "Bearer")
			writeError(w, fail(http.StatusUnauthorized, "this needs the service's --admin-token or, to change nothing, its --admin-read-token"))
		default:
			w.Header().Set("WWW-Authenticate", `Bearer error="invalid_token"`)
			writeError(w, fail(http.StatusUnauthorized, "the admin token is wrong"))
		}
	})
}

const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// closeToOtherPages refuses whatever another site makes a browser send, except following a link to the status page.
// The page's own files pass too, so that it can start behind a proxy that rewrites Host, and say what is wrong. They hold
// no data, and the resource policy keeps other sites from using them.
func closeToOtherPages(next http.Handler) http.Handler {
	protection := http.NewCrossOriginProtection()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", contentSecurityPolicy)
		h.Set("Cross-Origin-Resource-Policy", "same-origin")
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Cache-Control", "no-store")

		// The protection lets any GET through, but here a GET can start a profile.
		asPost := *r
		asPost.Method = http.MethodPost
		ofPage := r.URL.Path == "/" || strings.HasPrefix(path.Clean(r.URL.Path), "/assets/")
		if !ofPage && protection.Check(&asPost) != nil {
			writeError(w, fromAnotherPage(r))
			return
		}
		next.ServeHTTP(w, r)
	})
}

// fromAnotherPage explains a refusal. Over plain HTTP a browser sends no Sec-Fetch-Site, so Origin is compared with Host.
func fromAnotherPage(r *http.Request) error {
	const refused = "requests from other web pages are refused"
	if r.Header.Get("Sec-Fetch-Site") != "" {
		return fail(http.StatusForbidden, refused)
	}
	return fail(http.StatusForbidden, refused+", and this one is from %.100q but for the host %.100q. "+
		"If a proxy rewrites the Host header, have it keep the browser's, or serve the page over HTTPS", r.Header.Get("Origin"), r.Host)
}
