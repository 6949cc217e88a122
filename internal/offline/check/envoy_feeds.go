package check

import (
	"slices"

	"envoy-rls/internal/config"
	"envoy-rls/internal/feed"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/offline/envoyconfig"
	"envoy-rls/internal/offline/explain"
	"envoy-rls/internal/policy"
)

// feeds compares each list with what the filters that feed it send. It returns what that leaves open.
func (c *comparison) feeds(all []*envoyconfig.Feed) (unchecked []string) {
	if c.rules == nil {
		return nil
	}
	listed := slices.DeleteFunc(slices.Clone(c.rules.Domains), func(d *limits.Domain) bool { return d.List == nil })
	fed := map[*limits.Domain]bool{}
	for _, f := range all {
		domains := listed
		if f.Domain.Name != "" {
			domains = c.domains(f.Domain)
		}
		for _, d := range domains {
			fed[d] = true
		}
		switch {
		case len(domains) > 1:
			unchecked = []string{"which domain answers authorization calls that name none: the service needs --authz-domain"}
		case len(domains) == 1 && domains[0].List != nil:
			c.feed(f, feed.New(domains[0]))
		case len(domains) == 1 || f.Domain.Name == "":
			c.add(config.Error, f.Domain.Source, "this filter asks a limits: list, and the rules have none for its domain")
		}
	}
	for _, d := range listed {
		if !fed[d] && !slices.ContainsFunc(c.sent[d], func(sent *envoyconfig.Descriptor) bool { return len(sent.Shapes) > 0 && forList(d, sent.Shapes[0]) }) {
			c.add(config.Warning, d.Source, "no filter sends requests to the limits of the domain %q; envoy-rls generate writes one", d.Name)
		}
	}
	return unchecked
}

// forList reports whether the service takes a descriptor that was written by hand for a request's attributes.
func forList(d *limits.Domain, shape explain.Shape) bool {
	var descriptor limits.Descriptor
	for _, part := range shape {
		descriptor.Entries = append(descriptor.Entries, part.Entry)
	}
	return d.FormOf(&descriptor) != limits.Ordered
}

func (c *comparison) feed(f *envoyconfig.Feed, needs *feed.Feed) {
	byAddress := config.Warning // It only counts requests that lack what a limit is per.
	for _, item := range needs.List.Items {
		parts := feed.PartsOf(item)
		for _, a := range item.Needs() {
			if !f.Hidden || a.Kind != policy.Claim && a.Kind != policy.Metadata {
				parts = append(parts, feed.PartOf(a))
			}
			if a.Kind == policy.Address {
				byAddress = config.Error
			}
			if a.Kind == policy.Claim && f.Unverified != "" {
				c.add(config.Error, item.Source, "%q needs a claim, which the filter at %s never finds: %s", item.Name, f.Filter.Source, f.Unverified)
			}
		}
		c.unsent(item, parts, f)
		if !item.Exempt() {
			c.hold(item.Limit, f.Send)
		}
	}
	for _, p := range f.Forgeable {
		if needs.Wants(feed.Address) {
			c.add(byAddress, p.Source, "%s", p.Message)
		}
	}
	if f.Authz && !f.FailsOpen && !needs.FailsClosed() {
		c.add(config.Warning, f.Filter.Source, "while the service is unreachable this refuses every request, though the domain %q does not fail closed; "+
			"set failure_mode_allow, or failOpen", needs.Domain)
	}
}

// unsent names the first of an item's parts that a filter does not send.
func (c *comparison) unsent(item *policy.Item, parts []feed.Part, f *envoyconfig.Feed) {
	i := slices.IndexFunc(parts, func(p feed.Part) bool { return !slices.Contains(f.Parts, p) && (!f.Authz || !feed.InEveryCheck(p)) })
	if i < 0 {
		return
	}
	what, fix := string(parts[i]), "run envoy-rls generate again"
	switch parts[i] {
	case feed.End:
		what = "a request's end for " + feed.WhyEnd(item)
	case feed.Body:
		what = "a request's body"
	default:
	}
	if f.Authz {
		fix = "envoy-rls generate --via authz says whether the authorization API can"
	}
	c.add(config.Error, item.Source, "%q needs %s, which the filter at %s does not send; %s", item.Name, what, f.Filter.Source, fix)
}
