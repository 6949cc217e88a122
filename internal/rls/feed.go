package rls

import (
	"time"

	"envoy-rls/internal/engine"
	"envoy-rls/internal/feed"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/policy"
)

// readFeed turns what a generated Envoy sends into the attributes of a request, or settles its receipt. It leaves any other call as it is.
func (s *Service) readFeed(e *exchange) (response []byte, err error) {
	d := &e.Descriptors[0]
	switch {
	case len(d.Entries) > 0 && d.Entries[0].Key == feed.RequestKey:
		return s.readAttributes(e, d), nil
	case len(d.Entries) > 0 && d.Entries[0].Key == feed.EndKey:
		return s.settle(e.Domain, d.Entries)
	default:
		return nil, nil
	}
}

// readAttributes returns a response if Envoy must first read the request's body.
func (s *Service) readAttributes(e *exchange, d *limits.Descriptor) (response []byte) {
	f := s.feeds.Of(s.Engine.Rules())[e.Domain]
	if f == nil {
		d.Entries = d.Entries[:1] // It matches nothing, and is shown as such.
		return nil
	}
	request := f.ReadRequest(d.Entries, e.attributes[:0])
	e.attributes = request.Attributes
	if !request.HasBody && f.Wants(feed.Body) && request.Setup.Has(feed.Body) &&
		f.List.NeedsBody(request.Attributes, s.Engine.Tables().At(time.Now())) {
		return appendReadBody(nil, e.Domain)
	}
	if lacks := f.Lacks(request.Setup); len(lacks) > 0 {
		s.Noticed(feed.Notice{Domain: f.Domain, Lacks: feed.SetupOf(lacks)})
	}
	d.Entries, d.Form = request.Attributes, limits.Unfollowed
	if f.Wants(feed.End) && request.Setup.Has(feed.End) {
		d.Form = limits.Request
	}
	return nil
}

// appendReadBody encodes the answer that has Envoy ask again, once it has read the request's body.
func appendReadBody(b []byte, domain string) []byte {
	b, metadata := begin(appendNumber(b, responseCode, code(false)), responseMetadata)
	return end(appendMember(b, feed.ReadField, domain), metadata)
}

// appendReceipt adds to a response, whose dynamic metadata is merged with any that it has, what Envoy is to hand back.
func appendReceipt(b []byte, domain *limits.Domain, reserved engine.Receipt) []byte {
	receipt := feed.Receipt{Chargings: make([]policy.Charging, len(reserved)), Reservations: reserved.String()}
	for i, r := range reserved {
		if item := policy.Of(domain).ItemOf(r.Limit); item != nil {
			receipt.Chargings[i] = item.Charging
		}
	}
	b, metadata := begin(b, responseMetadata)
	return end(appendMember(b, domain.Name, receipt.String()), metadata)
}

// settle does not look at the call's deadline, since Envoy throws the answer away and does not ask again.
func (s *Service) settle(domain string, ending feed.Ending) (response []byte, err error) {
	receipt, err := ending.Receipt()
	if err != nil {
		return nil, errReceipt
	}
	reserved, err := engine.ParseReceipt(receipt.Reservations)
	if err != nil || len(reserved) != len(receipt.Chargings) {
		return nil, errReceipt
	}
	costs := make([]uint64, len(reserved))
	for i, r := range reserved {
		costs[i] = ending.Cost(&receipt.Chargings[i], r.Estimate)
	}
	defer s.deciding.Add(-1)
	if s.deciding.Add(1) > maxDeciding {
		return nil, errOverloaded
	}
	s.Engine.Settle(domain, reserved, costs, time.Now())
	return appendNumber(nil, responseCode, code(false)), nil
}
