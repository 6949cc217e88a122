package check

import (
	"slices"

	"envoy-rls/internal/config"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/offline/envoyconfig"
	"envoy-rls/internal/offline/explain"
)

// phased returns a shape as it is matched, without the last entry if that reserves or settles. domain may be nil.
func phased(domain *limits.Domain, shape explain.Shape) (explain.Shape, limits.Phase) {
	last := len(shape) - 1
	if phase := domain.PhaseOf(shape[last].Key); phase != 0 {
		return shape[:last], phase
	}
	return shape, 0
}

// half is a reserve or a settle that a route sends.
type half struct {
	envoyconfig.Send
	phase limits.Phase
	shape explain.Shape // without the entry that has the request's ID
	id    explain.Part
}

// reservations pairs the reserves and settles among all that one request sends.
func (c *comparison) reservations(request []envoyconfig.Send) {
	var halves []half
	for _, send := range request {
		if len(send.Descriptor.Shapes) == 0 {
			continue
		}
		var domain *limits.Domain
		if c.rules != nil {
			domain = c.rules.Domain(send.Domain.Name)
		}
		whole := send.Descriptor.Shapes[0]
		if shape, phase := phased(domain, whole); phase != 0 {
			halves = append(halves, half{send, phase, shape, whole[len(shape)]})
		}
		for _, part := range whole[:len(whole)-1] {
			if domain.PhaseOf(part.Key) != 0 {
				c.add(config.Warning, send.Descriptor.Source, "%s is an ordinary key unless it is the last; move its action to the end", part.Key)
			}
		}
	}
	for _, h := range halves {
		c.half(h, halves)
	}
}

func (c *comparison) half(h half, all []half) {
	d := h.Descriptor
	other := slices.IndexFunc(all, h.goesWith)
	switch reserves := h.phase == limits.Reserve; {
	case reserves && d.AfterResponse:
		c.add(config.Warning, d.Source, "this reserve is sent after the response, so it refuses nothing; "+
			"set apply_on_stream_done on the settle alone")
	case reserves && other < 0:
		c.add(config.Warning, d.Source, "nothing on its route settles this reserve of %s, so its estimate stands, and a place stays taken "+
			"until the lease ends; add the same actions with %s in place of %s, and apply_on_stream_done: true",
			h.shape, limits.SettleKey, limits.ReserveKey)
	case reserves:
	case !d.AfterResponse:
		c.add(config.Warning, d.Source, "this settle is sent with the request, so a reservation ends as it begins; set apply_on_stream_done: true")
	case other < 0 && !d.OwnCost:
		c.add(config.Warning, d.Source, "nothing on its route reserves %s, and this settle has no hits_addend, so it does nothing; "+
			"add the same actions with %s in place of %s", h.shape, limits.ReserveKey, limits.SettleKey)
	case other >= 0 && !slices.ContainsFunc(all, func(reserve half) bool { return h.goesWith(reserve) && h.sameID(reserve) }):
		c.add(config.Warning, d.Source, "this settle takes the request's ID from elsewhere than the reserve at %s, so it ends no reservation; "+
			"take both from x-request-id", all[other].Descriptor.Source)
	}
}

// goesWith reports whether the two are a reserve and a settle of the same counters.
func (h half) goesWith(other half) bool {
	return h.phase != other.phase && h.Domain.Name == other.Domain.Name && slices.EqualFunc(h.shape, other.shape, func(a, b explain.Part) bool {
		return a == b && h.Descriptor.Headers[a.Key] == other.Descriptor.Headers[b.Key]
	})
}

func (h half) sameID(other half) bool {
	return h.id.Value == other.id.Value && h.Descriptor.Headers[h.id.Key] == other.Descriptor.Headers[other.id.Key]
}

// refund is for a limit that a descriptor reaches.
func (c *comparison) refund(l *limits.Limit, send envoyconfig.Send) {
	if send.Descriptor.Refund && !l.Unlimited && l.Charge != limits.ChargeAlways {
		c.add(config.Warning, send.Descriptor.Source, "this refund is ignored by %s at %s, since Envoy also refunds calls that were never charged; "+
			"set charge: always there, or reserve and settle", l.Label(), l.Source)
	}
}

// unreserved is for a rule that descriptors reach, but no reserve does.
func (c *comparison) unreserved(rule *limits.Rule) {
	for _, l := range rule.Limits {
		if !l.Unlimited && l.Algorithm.Traits().Places {
			c.add(config.Warning, l.Source, "no action reserves a place of %s, so it counts no request; end the descriptor's actions with "+
				"x-request-id as %s, and send it again as %s with apply_on_stream_done: true", l.Label(), limits.ReserveKey, limits.SettleKey)
		}
	}
}
