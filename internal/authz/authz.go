// Package authz is Envoy's authorization API, envoy.service.auth.v3. It takes a request's attributes from a Check, for a
// domain's `limits:` list, and gives package rls's answer the form of a CheckResponse.
//
// It decides nothing, and keeps no header of a request.
package authz

import (
	"slices"
	"strconv"

	authv3 "github.com/envoyproxy/go-control-plane/envoy/service/auth/v3"
	"google.golang.org/grpc"

	"envoy-rls/internal/feed"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/policy"
	"envoy-rls/internal/rls"
)

// Options are for calls whose context extensions do not say otherwise.
type Options struct {
	Domain      string // if it is empty, the only one that has a list
	TrustedHops int    // HTTP proxies in front of Envoy
}

// Service answers Check.
type Service struct {
	options Options
	limiter *rls.Service
	lists   feed.PerList[*list]
}

// NewService returns a service whose calls the limiter decides.
func NewService(limiter *rls.Service, options Options) *Service {
	return &Service{options: options, limiter: limiter, lists: feed.PerList[*list]{Make: newList}}
}

// ServiceName is the name under which [Service.Register] registers, and so one that health checks may ask for.
var ServiceName = authv3.Authorization_ServiceDesc.ServiceName

// Register adds the service to the limiter's gRPC server.
func (s *Service) Register(server grpc.ServiceRegistrar) {
	description := authv3.Authorization_ServiceDesc
	description.Methods = []grpc.MethodDesc{{MethodName: "Check", Handler: s.limiter.Handler(s)}}
	server.RegisterService(&description, nil)
}

// list is what one domain needs of a Check.
type list struct {
	*feed.Feed
	headers  map[string]feed.Part
	metadata []*policy.Attribute // claims too
	beyond   []feed.Part         // what not every Check has
}

func newList(d *limits.Domain) *list {
	l := &list{Feed: feed.New(d), headers: map[string]feed.Part{}}
	for _, a := range l.List.Needs() {
		if a.Kind == policy.Header {
			l.headers[a.Field] = feed.PartOf(a)
		}
		if a.Kind == policy.Claim || a.Kind == policy.Metadata {
			l.metadata = append(l.metadata, a)
		}
	}
	l.beyond = slices.DeleteFunc(slices.Clone(l.Needs), feed.InEveryCheck)
	return l
}

var (
	errMalformed = rls.Rejection("malformed", "the message is not a CheckRequest")
	errNoDomain  = rls.Rejection("no_authz_domain", "the call names no domain, and the rules have no domain with limits, or several: "+
		"set the context extension domain, or --authz-domain")
	errNoList = rls.Rejection("no_authz_domain", "the call's domain has no limits: list, which is all that the authorization API answers from")
)

// Decode implements [rls.Translator].
func (s *Service) Decode(message []byte, rules *limits.RuleSet, room []limits.Entry) (rls.Question, error) {
	c, ok := readCheck(message)
	if !ok {
		return rls.Question{}, errMalformed
	}
	if c.http == nil { // Istio also asks about TCP connections.
		return rls.Question{}, nil
	}
	l, err := s.listFor(c.domain, rules)
	if err != nil {
		return rls.Question{}, err
	}
	hops := s.options.TrustedHops
	if c.hops != "" {
		hops, _ = strconv.Atoi(c.hops) // Anything else trusts no proxy.
	}
	attributes, ok := l.attributes(&c, hops, room)
	if !ok {
		return rls.Question{}, errMalformed
	}
	if lacks := slices.DeleteFunc(slices.Clone(l.beyond), c.sends.Has); len(lacks) > 0 {
		s.limiter.Noticed(feed.Notice{Domain: l.Domain, Lacks: feed.SetupOf(lacks), Authz: true})
	}
	return rls.Question{Domain: l.Domain, Attributes: attributes}, nil
}

func (s *Service) listFor(domain string, rules *limits.RuleSet) (*list, error) {
	lists := s.lists.Of(rules)
	if domain == "" {
		domain = s.options.Domain
	}
	switch {
	case lists[domain] != nil:
		return lists[domain], nil
	case domain != "":
		return nil, errNoList
	case len(lists) == 1:
		for _, only := range lists {
			return only, nil
		}
	}
	return nil, errNoDomain
}
