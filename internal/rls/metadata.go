package rls

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"envoy-rls/internal/engine"
	"envoy-rls/internal/limits"
)

// The fields of google.protobuf.Struct and of the messages in it.
const (
	structMember = 1<<3 | nested
	memberName   = 1<<3 | nested
	memberValue  = 2<<3 | nested
	valueString  = 3<<3 | nested
)

// appendReason encodes the members of dynamic metadata that access logs show. A flood of refusals makes it hot.
func appendReason(b []byte, reason, limit string) []byte {
	return appendMember(appendMember(b, "reason", reason), "limit", validUTF8(limit))
}

// appendSetter encodes the members that say what set the limit of a verdict's cause, if an override or a table did. With
// the amount, an access log can tell a block from a spent quota.
func appendSetter(b []byte, v *engine.Verdict) []byte {
	l := v.Cause.Limit
	if l.SetBy() == "" || v.Statuses[v.Cause.Descriptor].Unread && l.SetBy() != limits.ByOverride {
		return b
	}
	b = appendMember(appendMember(b, "set_by", string(l.SetBy())), "amount", strconv.FormatUint(l.Amount, 10))
	if l.SetBy() != limits.ByOverride {
		b = appendMember(b, "table", l.Rule.NearestTable())
	}
	return b
}

func appendMember(b []byte, name, text string) []byte {
	b, member := begin(b, structMember)
	b, value := begin(appendText(b, memberName, name), memberValue)
	return end(end(appendText(b, valueString, text), value), member)
}

// validUTF8 keeps Envoy from rejecting the whole response for one string.
func validUTF8(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }

// object is the members of a Struct.
type object = map[string]*structpb.Value

// appendEcho encodes the members that envoyproxy/ratelimit sends under RESPONSE_DYNAMIC_METADATA.
func appendEcho(b []byte, call *limits.Call, v *engine.Verdict) []byte {
	echo := object{"domain": stringValue(call.Domain), "descriptors": listValue(call.Descriptors, descriptorValue)}
	if call.Cost != 0 {
		echo["hitsAddend"] = structpb.NewNumberValue(float64(call.Cost))
	}
	if passed := passedMetadata(v); len(passed) > 0 {
		echo["metadata"] = structpb.NewStructValue(&structpb.Struct{Fields: passed})
	}
	if backends := passedBackends(v); backends != nil {
		echo["passedBackends"] = listValue(backends, backendValue)
	}
	b, _ = proto.MarshalOptions{}.MarshalAppend(b, &structpb.Struct{Fields: echo}) // Fails only on invalid UTF-8.
	return b
}

func descriptorValue(d limits.Descriptor) *structpb.Value {
	members := object{"entries": listValue(d.Entries, func(e limits.Entry) *structpb.Value { return stringValue(e.Key + "=" + e.Value) })}
	if d.Limit != (limits.Rate{}) {
		members["limit"] = stringValue(overrideText(d.Limit))
	}
	if d.OwnCost {
		members["hitsAddend"] = structpb.NewNumberValue(float64(d.Cost))
	}
	return structpb.NewStructValue(&structpb.Struct{Fields: members})
}

// overrideText is a descriptor's own limit in protobuf's text format.
func overrideText(r limits.Rate) string {
	var parts []string
	if r.Amount != 0 {
		parts = append(parts, fmt.Sprint("requests_per_unit:", r.Amount))
	}
	if r.Unit != 0 {
		parts = append(parts, fmt.Sprint("unit:", rlsv3.RateLimitResponse_RateLimit_Unit(r.Unit)))
	}
	if r.Multiplier != 0 {
		parts = append(parts, fmt.Sprintf("unit_multiplier:{value:%d}", r.Multiplier))
	}
	return strings.Join(parts, " ")
}

// passedMetadata merges the metadata of the rules whose limits had room, as had the rest of their group.
func passedMetadata(v *engine.Verdict) object {
	merged, spent := object{}, spentGroups(v)
	for i, s := range v.Statuses {
		if spent[v.Call().Descriptors[i].Group] && slices.ContainsFunc(s.Outcomes, isQuota) {
			continue
		}
		if s.Match != engine.Limited || s.Refused || s.Rule == nil || s.Rule.Metadata == "" {
			continue
		}
		var own structpb.Struct
		if own.UnmarshalJSON([]byte(s.Rule.Metadata)) == nil {
			merge(merged, own.GetFields())
		}
	}
	return merged
}

// merge adds what is missing at any depth, so the first rule to set a member wins.
func merge(into, from object) {
	for name, value := range from {
		if members := into[name].GetStructValue().GetFields(); members != nil {
			merge(members, value.GetStructValue().GetFields())
		} else if into[name] == nil {
			into[name] = value
		}
	}
}

func stringValue(text string) *structpb.Value { return structpb.NewStringValue(validUTF8(text)) }

func listValue[T any](items []T, value func(T) *structpb.Value) *structpb.Value {
	values := make([]*structpb.Value, len(items))
	for i, item := range items {
		values[i] = value(item)
	}
	return structpb.NewListValue(&structpb.ListValue{Values: values})
}
