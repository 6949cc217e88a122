package rls

import (
	"slices"

	"google.golang.org/protobuf/types/known/structpb"

	"envoy-rls/internal/engine"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/store"
)

func isQuota(o engine.Outcome) bool { return o.Limit.Quota || o.Role == store.Quota }

// spentGroups returns the groups in which a quota lacks room.
func spentGroups(v *engine.Verdict) map[uint16]bool {
	spent := map[uint16]bool{}
	for i, s := range v.Statuses {
		if group := v.Call().Descriptors[i].Group; group != 0 && s.Refused && slices.ContainsFunc(s.Outcomes, isQuota) {
			spent[group] = true
		}
	}
	return spent
}

// passedBackends lists, once each, the backends that the request may still be routed to. A call without quotas has none.
func passedBackends(v *engine.Verdict) (passed []limits.Backend) {
	if !slices.ContainsFunc(v.Outcomes, isQuota) {
		return nil
	}
	done := spentGroups(v)
	for i, s := range v.Statuses {
		d := &v.Call().Descriptors[i]
		if d.Group != 0 && !done[d.Group] && !s.Refused && s.Match != engine.Unlimited {
			done[d.Group] = true
			passed = append(passed, d.Backend())
		}
	}
	return passed
}

func backendValue(b limits.Backend) *structpb.Value {
	return structpb.NewStructValue(&structpb.Struct{Fields: object{limits.BackendKey: stringValue(b.Name), limits.ModelKey: stringValue(b.Model)}})
}
