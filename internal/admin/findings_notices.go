package admin

import (
	"slices"
	"strings"

	"envoy-rls/internal/desc"
)

func (e evidence) outdatedEnvoy() *Finding { return e.notices(false) }

func (e evidence) beyondAuthz() *Finding { return e.notices(true) }

// notices is for calls by one API that lacked what a list needs.
func (e evidence) notices(authz bool) *Finding {
	var f Finding
	for _, n := range e.view.Notices {
		if n.Authz == authz {
			line := "The domain " + n.Domain + " needs: " + strings.ReplaceAll(string(n.Lacks), " ", ", ")
			f = Finding{Severity: Critical, Summary: n.Summary(), Advice: n.Advice(), Lines: append(f.Lines, desc.Printable(line))}
		}
	}
	if f.Lines == nil {
		return nil
	}
	slices.Sort(f.Lines)
	f.Lines = slices.Compact(f.Lines)
	return &f
}
