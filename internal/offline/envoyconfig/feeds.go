package envoyconfig

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	httpv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ratelimit/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"

	"envoy-rls/internal/config/yamlfile"
	"envoy-rls/internal/feed"
	"envoy-rls/internal/offline/envoyconfig/protoyaml"
)

// Feed is a filter that sends requests' attributes, for a `limits:` list. Its domain is empty if the service picks one.
type Feed struct {
	Send
	Authz     bool
	FailsOpen bool
	Parts     []feed.Part // that it really sends. By the authorization API, those beyond what every call has
	Hidden    bool        // which claims and metadata it sends is not known

	// What is wrong only if a list needs it.
	Forgeable  yamlfile.Problems // how a client can choose its address
	Unverified string            // why there are no claims
}

// takeFeeds records a manager's feeds, and returns its other rate limit filters.
func (r *reader) takeFeeds(m manager, filters []httpFilter) (others []httpFilter) {
	for i, item := range m.GetHttpFilters() {
		if r.asksByAuthz(item) {
			r.authzFeed(httpFilter{item: item, position: i}, m)
		}
	}
	for _, f := range filters {
		switch request := itemStarting(f.config, feed.RequestKey); {
		case request == nil:
			others = append(others, f)
		case slices.Contains(r.keysOf(request), feed.BodyKey): // The filter that asked first speaks for it.
			f.Filter.Routine = true
		default:
			r.rateLimitFeed(f, request, m)
		}
	}
	return others
}

// itemStarting returns the item of a filter's rate_limits whose first entry has a key, or nil.
func itemStarting(config *httpv3.RateLimit, key string) *routev3.RateLimit {
	for _, item := range config.GetRateLimits() {
		if actions := item.GetActions(); len(actions) > 0 && actions[0].GetGenericKey().GetDescriptorKey() == key {
			return item
		}
	}
	return nil
}

func (r *reader) keysOf(item *routev3.RateLimit) (keys []string) {
	for _, action := range item.GetActions() {
		keys = append(keys, r.entryOf(action).Key)
	}
	return keys
}

func (r *reader) rateLimitFeed(f httpFilter, request *routev3.RateLimit, m manager) {
	found := &Feed{Send: f.Send, FailsOpen: !f.config.GetFailureModeDeny()}
	sent := r.keysOf(request)
	for _, action := range request.GetActions()[1:] {
		e := r.entryOf(action)
		switch {
		case action.GetRemoteAddress() != nil:
			found.Forgeable = r.aside(func() { r.checkAddress(r.At(action), m) })
			sent = append(sent, string(feed.Address))
		case e.Key == feed.HopsKey || e.Key == feed.ForwardedKey:
			r.unchecked(trustedProxies)
		case !e.optional:
			r.errorf(r.At(action), "without skip_if_absent or skip_if_error, a request that lacks this value is not limited at all; add it")
		case e.header != "":
			r.checkFedHeader(e.header, action, f, m)
		}
		if claim := readsClaim.FindStringSubmatch(r.expression(action.GetExtension())); claim != nil {
			found.Unverified = r.whyUnverified(claim[1], f, m)
		}
	}
	if end := itemStarting(f.config, feed.EndKey); end.GetApplyOnStreamDone() && slices.Contains(r.keysOf(end), feed.ReceiptKey) {
		sent = slices.Concat(sent, r.keysOf(end), []string{string(feed.End)})
	}
	later := r.filtersAfter(f, m)
	if r.readsBody(later, f.Domain.Name) {
		sent = append(sent, string(feed.Body))
	}
	for listed := range strings.FieldsSeq(request.GetActions()[0].GetGenericKey().GetDescriptorValue()) {
		copied := !strings.HasPrefix(listed, string(feed.ResponseHeader(""))) || slices.ContainsFunc(later, func(item *hcmv3.HttpFilter) bool {
			return strings.Contains(r.Node(item).Words(), "\n"+listed+"\n")
		})
		if slices.Contains(sent, listed) && copied {
			found.Parts = append(found.Parts, feed.Part(listed))
		}
	}
	if !slices.ContainsFunc(m.routes, func(rt route) bool { _, enabled := r.configFor(rt, f); return enabled && rt.limited() }) {
		r.warnf(f.Filter.Source, "this filter asks about no request: each route disables it, or has a direct_response or a redirect")
	}
	r.addFeed(found)
}

func (r *reader) addFeed(f *Feed) {
	f.Filter.Routine = true
	r.config.Feeds = append(r.config.Feeds, f)
}

func (r *reader) checkFedHeader(header string, action *routev3.RateLimit_Action, f httpFilter, m manager) {
	for _, rt := range m.routes {
		u := use{item: new(routev3.RateLimit), filter: f, route: rt, manager: m}
		r.doubts.note(r.Node(action), r.headerDoubt(header, r.At(action), u))
		r.checkAddressHeader(header, r.At(action), u)
	}
}

// aside returns what a check finds, in place of reporting it.
func (r *reader) aside(check func()) (found yamlfile.Problems) {
	findings, said := r.config.Findings, r.said
	r.config.Findings, r.said = nil, map[yamlfile.Problem]bool{}
	check()
	found, r.config.Findings, r.said = r.config.Findings, findings, said
	return found
}

var readsClaim = regexp.MustCompile(regexp.QuoteMeta(`['`+feed.JWTNamespace+`']['`) + `([^']*)'`)

func (r *reader) whyUnverified(payload string, f httpFilter, m manager) string {
	before, _ := r.neighbours(use{filter: f, route: m.routes[0], manager: m})
	if m.origin == excerpt || slices.ContainsFunc(before, func(n neighbour) bool { return slices.Contains(n.payloads, payload) }) {
		return ""
	}
	return "no JWT filter before it has payload_in_metadata: " + payload
}

// filtersAfter takes filters that are given without their manager to be in the order of the files.
func (r *reader) filtersAfter(f httpFilter, m manager) (later []*hcmv3.HttpFilter) {
	if m.origin != excerpt {
		return m.GetHttpFilters()[f.position+1:]
	}
	for _, loose := range r.looseFilters {
		later = append(later, loose.part)
	}
	return later[slices.Index(later, f.item)+1:]
}

var maxBody = regexp.MustCompile(`local TOKENS, MAX_BODY = \w+, (\d+)`)

// readsBody reports whether a chain has the script that reads a body, and after it the filter that sends what was found.
func (r *reader) readsBody(chain []*hcmv3.HttpFilter, domain string) bool {
	scripted := false
	for _, item := range chain {
		if bound := maxBody.FindStringSubmatch(r.Node(item).Words()); bound != nil {
			scripted = true
			r.checkBuffer(item, bound[1])
		}
		config := protoyaml.Unpack[*httpv3.RateLimit](r.Decoder, item.GetTypedConfig())
		if scripted && config.GetDomain() == domain && slices.Contains(r.keysOf(itemStarting(config, feed.RequestKey)), feed.BodyKey) {
			return true
		}
	}
	return false
}

// checkBuffer finds a listener that cannot hold the bodies which its script reads.
func (r *reader) checkBuffer(script *hcmv3.HttpFilter, bound string) {
	most, _ := strconv.ParseUint(bound, 10, 64) // It is digits.
	for _, listener := range r.listeners {
		if buffer := listener.GetPerConnectionBufferLimitBytes(); buffer != nil && uint64(buffer.GetValue()) < most && r.holds(listener, script) {
			r.errorf(r.At(script), "this holds bodies of up to %d bytes, and the listener's buffer is %[2]d, past which Envoy answers 413; "+
				"run generate with --max-body %[2]d, or raise per_connection_buffer_limit_bytes", most, buffer.GetValue())
		}
	}
}

func (r *reader) holds(listener *listenerv3.Listener, item *hcmv3.HttpFilter) (found bool) {
	r.Node(listener).Walk(func(_ string, n protoyaml.Node) { found = found || n == r.Node(item) })
	return found
}
