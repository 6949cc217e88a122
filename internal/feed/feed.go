// Package feed is what an Envoy that `envoy-rls generate` has configured tells the service about a request, for a domain's
// `limits:` list. The generator, the front ends and the check of Envoy's configuration all take its names from here.
//
// Before a request, Envoy sends one descriptor. Its first entry is [RequestKey], and lists the parts that this Envoy was
// set up to send. Each other entry is named after where its value is from, such as header:x-api-key. So Envoy knows no
// name, pattern or amount of the rules.
//
// If a limit may depend on the request's body, the service decides nothing and answers with [ReadField]. A script then reads
// the body, and a second filter asks again, with [BodyKey].
//
// An answer that reserved has a receipt in its dynamic metadata, under the domain's name. When the request ends, Envoy
// hands that back in a descriptor that starts with [EndKey].
package feed

import (
	"maps"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/policy"
)

// Part is something that Envoy can be set up to send. Where it is one value, it is also the key of that value's entry.
type Part string

// The parts that need no name from the rules.
const (
	Method  Part = "method"
	Host    Part = "host"
	Path    Part = "path" // with the query
	Address Part = "address"
	Peer    Part = "peer"

	Body   Part = "body"   // its size, model and most tokens, when the service asks
	End    Part = "end"    // the receipt, with the response's status
	Tokens Part = "tokens" // the usage in the response
)

// The keys of the other entries before a request.
const (
	RequestKey   = "rls.request"
	BodyKey      = string(Body) // its size in bytes, or "unknown"
	ModelKey     = "model"
	MaxTokensKey = "max_tokens"

	RemoteAddressKey = "remote_address" // Envoy's own action for the Address takes no other key

	// An Envoy that does not find the client's address itself may send X-Forwarded-For, and how many proxies to trust.
	ForwardedKey = "forwarded_for"
	HopsKey      = "trusted_hops"
)

// The keys of the other entries at a request's end.
const (
	EndKey     = "rls.end"
	ReceiptKey = limits.SettleKey // by which a settle is known, and kept, before it is decoded
	StatusKey  = "status"
	SentKey    = "sent"         // bytes of the request's body
	UsageKey   = string(Tokens) // as llm.lua writes it
)

// ReadField is the field of dynamic metadata by which the service asks for a request's body. It holds the domain.
const ReadField = "rls.read"

// The namespaces of dynamic metadata in which Envoy puts the service's answers, and verified tokens.
const (
	AnswerNamespace = "envoy.filters.http.ratelimit"
	JWTNamespace    = "envoy.filters.http.jwt_authn"
)

// DefaultJWTPayload is the key of a token's claims in [JWTNamespace], as Istio sets it.
const DefaultJWTPayload = "payload"

// The context extensions that the authorization API reads. [HopsKey] is another.
const (
	DomainExtension  = "domain"
	SetupExtension   = "sends" // the claims and metadata that come with a call
	PayloadExtension = "jwt_payload"
)

// PartOf returns the part that gives an attribute other than a parent.
func PartOf(a *policy.Attribute) Part {
	switch a.Kind {
	case policy.Query:
		return Path
	case policy.Model:
		return Body
	case policy.Header:
		return Header(a.Field)
	case policy.Claim:
		return named(a.Kind.String(), a.Field)
	case policy.Metadata:
		return named(a.Kind.String(), a.Metadata...)
	default:
		return Part(a.Kind.String())
	}
}

// MetadataPath returns the namespace and the keys at which dynamic metadata has a claim, or an attribute of that kind.
func MetadataPath(a *policy.Attribute, jwtPayload string) []string {
	if a.Kind == policy.Claim {
		return []string{JWTNamespace, jwtPayload, a.Field}
	}
	return a.Metadata
}

// Header returns the part that is a header of the request, given in lower case.
func Header(name string) Part { return named("header", name) }

// ResponseHeader returns the part that is a header of the response, given in lower case.
func ResponseHeader(name string) Part { return named("response_header", name) }

// named leaves no space or colon in the names, and no %, which Envoy may take for the start of a format.
func named(kind string, names ...string) Part {
	for _, name := range names {
		kind += ":" + percentless.Replace(url.QueryEscape(name))
	}
	return Part(kind)
}

var percentless = strings.NewReplacer("~", "~7E", "%", "~")

// PartsOf returns what an item needs to know of a request's end, or of its cost.
func PartsOf(item *policy.Item) []Part {
	switch cost := item.Charging.Cost; {
	case cost.Kind == policy.TokenCost:
		return []Part{End, Body, Tokens}
	case cost.Kind == policy.HeaderCost:
		return []Part{End, ResponseHeader(cost.Header)}
	case item.Reserves():
		return []Part{End}
	default:
		return nil
	}
}

// InEveryCheck reports whether the authorization API sends a part without being set up to.
func InEveryCheck(part Part) bool {
	return slices.Contains([]Part{Method, Host, Path, Address, Peer}, part) || strings.HasPrefix(string(part), string(Header("")))
}

// WhyEnd names what an item has that needs [End].
func WhyEnd(item *policy.Item) string {
	switch {
	case item.InFlight():
		return "in_flight"
	case len(item.Charging.Statuses) > 0:
		return "charge_on"
	default:
		return "a cost from the response"
	}
}

// Setup lists the parts that an Envoy sends, with spaces between them.
type Setup string

// SetupOf lists parts.
func SetupOf(parts []Part) Setup {
	texts := make([]string, len(parts))
	for i, part := range parts {
		texts[i] = string(part)
	}
	return Setup(strings.Join(texts, " "))
}

// Has reports whether the part is listed.
func (s Setup) Has(part Part) bool {
	for listed := range strings.SplitSeq(string(s), " ") {
		if Part(listed) == part {
			return true
		}
	}
	return false
}

// Feed is what one list needs of Envoy. It never changes.
type Feed struct {
	Domain string
	List   *policy.List
	Needs  []Part // sorted
	// Setup is what to have Envoy send. It has the four parts that most lists come to need, whether or not this one does.
	Setup Setup

	names map[Part][]string // of the attributes that have an entry's value
}

// New works out what a domain's list needs.
func New(d *limits.Domain) *Feed {
	list := policy.Of(d)
	f := &Feed{Domain: d.Name, List: list, names: map[Part][]string{}}
	needs := map[Part]bool{}
	for _, a := range list.Needs() {
		part := PartOf(a)
		needs[part] = true
		if a.Kind != policy.Path && a.Kind != policy.Query && a.Kind != policy.Model {
			f.names[part] = append(f.names[part], a.Name)
		}
	}
	f.names[Path] = []string{policy.Path.String()}
	f.names[ModelKey] = []string{policy.Model.String()}
	f.names[Body] = []string{policy.BodyBytesKey}
	f.names[MaxTokensKey] = []string{policy.MaxTokensKey}
	for _, item := range list.Items {
		for _, part := range PartsOf(item) {
			needs[part] = true
		}
	}
	f.Needs = slices.Sorted(maps.Keys(needs))
	maps.Copy(needs, map[Part]bool{Method: true, Host: true, Path: true, Address: true})
	f.Setup = SetupOf(slices.Sorted(maps.Keys(needs)))
	return f
}

// Wants reports whether the list needs a part.
func (f *Feed) Wants(part Part) bool { return slices.Contains(f.Needs, part) }

// Lacks returns the parts that the list needs, and an Envoy does not send.
func (f *Feed) Lacks(setup Setup) []Part {
	if setup == f.Setup {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(f.Needs), setup.Has)
}

// FailsClosed reports whether every limit that can refuse does. Envoy has one setting for all requests, and one limit's or
// team's choice must not shut out the others' clients.
func (f *Feed) FailsClosed() (closed bool) {
	for _, item := range f.List.Items {
		if item.Exempt() || item.Shadow() || item.Limit.Unlimited {
			continue
		}
		if item.Settings.FailureMode != limits.FailClosed {
			return false
		}
		closed = true
	}
	return closed
}

// Append adds an entry for each attribute that has a part's value.
func (f *Feed) Append(attributes []limits.Entry, part Part, value string) []limits.Entry {
	for _, name := range f.names[part] {
		attributes = append(attributes, limits.Entry{Key: name, Value: value})
	}
	return attributes
}

// PerList keeps something that is made from each list of the rules in force. It is safe for concurrent use.
type PerList[T any] struct {
	Make func(*limits.Domain) T

	last atomic.Pointer[made[T]]
}

type made[T any] struct {
	rules    *limits.RuleSet
	byDomain map[string]T
}

// Of returns what is made from each list, by domain. The caller must not change it.
func (p *PerList[T]) Of(rules *limits.RuleSet) map[string]T {
	if last := p.last.Load(); last != nil && last.rules == rules {
		return last.byDomain
	}
	byDomain := map[string]T{}
	for _, d := range rules.Domains {
		if d.List != nil {
			byDomain[d.Name] = p.Make(d)
		}
	}
	p.last.Store(&made[T]{rules, byDomain})
	return byDomain
}
