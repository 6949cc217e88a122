package admin

import (
	"envoy-rls/internal/desc"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/table"
	"envoy-rls/internal/policy"
)

// Welcome is for a service that has had no call since its replicas started.
type Welcome struct {
	GRPCAddr string `json:"grpc_addr"`
	HTTPAddr string `json:"http_addr"`
	Example  string `json:"example,omitempty"` // DOMAIN DESC of a call that meets a limit, quoted for a shell
}

// example tries the first rules. A value cannot be made up for a regex or a table.
func example(rules *limits.RuleSet) string {
	tries := 100
	for _, domain := range rules.Domains {
		if d := policy.Of(domain).Example(); d != nil {
			return desc.Whole(domain.Name, d).Args
		}
		for rule := range limits.Walk(domain.Rules) {
			if tries--; tries < 0 {
				return ""
			}
			var d limits.Descriptor
			for _, r := range rule.Chain() {
				entry := limits.Entry{Key: r.Key, Value: "test"}
				if len(r.Values) > 0 {
					entry.Value = r.Shown(r.Values[0])
				} else if len(r.CIDRs) > 0 {
					entry.Value = r.CIDRs[0].Addr().String()
				}
				d.Entries = append(d.Entries, entry)
			}
			if match := domain.Match(d.Entries, table.View{}); match != nil && len(match.Limits) > 0 && !match.Limits[0].Unlimited {
				return desc.Whole(domain.Name, &d).Args
			}
		}
	}
	return ""
}
