package envoyconfig

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/offline/explain"
)

// maxShapes bounds the forms of one descriptor, which double with each entry that may be skipped.
const maxShapes = 1024

// formatCommand finds the likes of %REQ(:method)%, which Envoy may replace with anything.
var formatCommand = regexp.MustCompile(`%[A-Z][A-Z0-9_]*(\(.*?\))?(:[0-9]+)?%`)

// entry is what one action adds to a descriptor. Its key is empty if that is not known.
type entry struct {
	explain.Part
	optional bool   // if it has no value, the descriptor goes without it
	header   string // that gives the value, in lower case
}

// descriptorAt returns the one Descriptor for an item, however many routes and filters share it.
func (r *reader) descriptorAt(item proto.Message, fill func(*Descriptor)) *Descriptor {
	d := r.descriptors[r.Node(item)]
	if d == nil {
		d = &Descriptor{Source: r.At(item)}
		fill(d)
		r.descriptors[r.Node(item)], r.config.Descriptors = d, append(r.config.Descriptors, d)
	}
	return d
}

func (r *reader) descriptor(item *routev3.RateLimit) *Descriptor {
	return r.descriptorAt(item, func(d *Descriptor) {
		var entries []entry
		d.Headers = map[string]string{}
		for _, action := range item.GetActions() {
			if masked := action.GetMaskedRemoteAddress(); masked != nil {
				d.Mask = &Mask{
					V4: int(cmp.Or(masked.GetV4PrefixMaskLen(), wrapperspb.UInt32(32)).GetValue()),
					V6: int(cmp.Or(masked.GetV6PrefixMaskLen(), wrapperspb.UInt32(128)).GetValue()),
				}
			}
			e := r.entryOf(action)
			if entries = append(entries, e); e.header != "" {
				d.Headers[e.Key] = e.header
			}
		}
		d.Shapes, d.AfterResponse = shapes(entries), item.GetApplyOnStreamDone()
		d.OwnCost, d.OwnLimit = item.GetHitsAddend() != nil, item.GetLimit() != nil
		d.Refund = item.GetHitsAddend().GetIsNegativeHits()
	})
}

func (d *Descriptor) sendBy(send Send) Send {
	if send.Descriptor = d; !slices.Contains(d.Sends, send) {
		d.Sends = append(d.Sends, send)
	}
	return send
}

func (r *reader) entryOf(action *routev3.RateLimit_Action) entry {
	switch a := action.GetActionSpecifier().(type) {
	case *routev3.RateLimit_Action_SourceCluster_:
		return openEntry("source_cluster", false)
	case *routev3.RateLimit_Action_DestinationCluster_:
		return openEntry("destination_cluster", false)
	case *routev3.RateLimit_Action_RemoteAddress_:
		return openEntry("remote_address", false)
	case *routev3.RateLimit_Action_MaskedRemoteAddress_:
		return openEntry("masked_remote_address", false)
	case *routev3.RateLimit_Action_GenericKey_:
		return fixedEntry(a.GenericKey, "generic_key")
	case *routev3.RateLimit_Action_HeaderValueMatch_:
		return fixedEntry(a.HeaderValueMatch, "header_match")
	case *routev3.RateLimit_Action_QueryParameterValueMatch_:
		return fixedEntry(a.QueryParameterValueMatch, "query_match")
	case *routev3.RateLimit_Action_RemoteAddressMatch_:
		return fixedEntry(a.RemoteAddressMatch, "remote_address_match")
	case *routev3.RateLimit_Action_RequestHeaders_:
		e := openEntry(a.RequestHeaders.GetDescriptorKey(), a.RequestHeaders.GetSkipIfAbsent())
		e.header = strings.ToLower(a.RequestHeaders.GetHeaderName())
		return e
	case *routev3.RateLimit_Action_QueryParameters_:
		return openEntry(a.QueryParameters.GetDescriptorKey(), a.QueryParameters.GetSkipIfAbsent())
	case *routev3.RateLimit_Action_DynamicMetadata:
		return openEntry(a.DynamicMetadata.GetDescriptorKey(), false) //nolint:staticcheck // Users still write it.
	case *routev3.RateLimit_Action_Metadata:
		return openEntry(a.Metadata.GetDescriptorKey(), a.Metadata.GetSkipIfAbsent() && a.Metadata.GetDefaultValue() == "")
	case *routev3.RateLimit_Action_Extension:
		return r.extensionEntry(a.Extension)
	default:
		return entry{}
	}
}

// extensionEntry relies on Envoy's descriptor extensions, which are not linked, all naming their fields alike.
func (r *reader) extensionEntry(extension *corev3.TypedExtensionConfig) entry {
	typeName, fields := r.Node(extension.GetTypedConfig()).Typed()
	if strings.HasSuffix(typeName, "Input") { // An input of the matching API, which gives no entry for an empty value.
		e := openEntry(extension.GetName(), true)
		e.header = r.headerOfInput(extension)
		return e
	}
	skips := fields.Get("skip_if_absent").True() || fields.Get("skip_if_error").True()
	e := openEntry(fields.Get("descriptor_key").Text(), skips && fields.Get("default_value").Text() == "")
	e.header = r.headerOfExpression(extension)
	return e
}

func (r *reader) headerOfInput(input *corev3.TypedExtensionConfig) string {
	if typeName, fields := r.Node(input.GetTypedConfig()).Typed(); strings.HasSuffix(typeName, ".HttpRequestHeaderMatchInput") {
		return strings.ToLower(fields.Get("header_name").Text())
	}
	return ""
}

func openEntry(key string, optional bool) entry {
	return entry{Part: explain.Part{Entry: limits.Entry{Key: key}, Open: true}, optional: optional}
}

// fixedAction is an action whose value is written in it.
type fixedAction interface {
	GetDescriptorKey() string
	GetDescriptorValue() string
}

func fixedEntry(action fixedAction, defaultKey string) entry {
	return entry{Part: fixedPart(cmp.Or(action.GetDescriptorKey(), defaultKey), action.GetDescriptorValue())}
}

func fixedPart(key, value string) explain.Part {
	if formatCommand.MatchString(value) {
		return openEntry(key, false).Part
	}
	return explain.Part{Entry: limits.Entry{Key: key, Value: value}}
}

func shapes(entries []entry) []explain.Shape {
	all := []explain.Shape{nil}
	for _, e := range entries {
		without := slices.Clone(all)
		for i := range all {
			all[i] = append(slices.Clip(all[i]), e.Part)
		}
		if e.optional {
			all = append(all, without...)
		}
		if e.Key == "" || len(all) > maxShapes {
			return nil
		}
	}
	return slices.DeleteFunc(all, func(s explain.Shape) bool { return len(s) == 0 })
}

func (d *Descriptor) hasKeys(keys []string) bool {
	return slices.ContainsFunc(d.Shapes, func(s explain.Shape) bool {
		return slices.EqualFunc(s, keys, func(p explain.Part, key string) bool { return p.Key == key })
	})
}
