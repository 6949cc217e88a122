package admin

import (
	"net/http"
	"slices"

	"envoy-rls/internal/desc"
	"envoy-rls/internal/fleet/history"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/secret"
	"envoy-rls/internal/limits/table"
)

func (s *server) viewer() desc.Viewer {
	return desc.Viewer{InForce: s.Engine.InForce, Hide: s.HideValues}
}

// locate refuses a descriptor whose masks or digests would lead to a counter that no call uses.
func (s *server) locate(domain *limits.Domain, d *limits.Descriptor) error {
	if err := domain.Locates(d, s.tablesNow()); err != nil {
		return fail(http.StatusBadRequest, "%v", err)
	}
	return nil
}

// withoutStandIns returns the entries with a stand-in's masked form in its place, for code that quotes values.
func withoutStandIns(entries []limits.Entry) []limits.Entry {
	shown := slices.Clone(entries)
	for i, e := range shown {
		shown[i].Value = secret.Shown(e.Value)
	}
	return shown
}

// shownRow returns a row's value as the log and the history may have it.
func (s *server) shownRow(name, value string) string {
	if _, masked := secret.Parse(value); masked || value == "" || value == desc.Hidden || !s.Engine.Rules().SecretTable(name) {
		return value
	}
	return secret.Mask(value).String()
}

// rowNamed returns the value of the row that an operator means, who may have pasted its masked form.
func rowNamed(t *table.Table, text string) string {
	if m, masked := secret.Parse(text); masked && t != nil {
		if value, found := t.ValueOf(m); found {
			return value
		}
	}
	return text
}

// maskAgain is for a change that was recorded by an earlier release, or before the rules made its values secret.
func (s *server) maskAgain(c *history.Change) {
	c.Descriptor = s.viewer().Again(desc.Text{Domain: c.Domain, Descriptor: c.Descriptor}).Descriptor
	c.Value = s.shownRow(c.Table, c.Value)
}
