package generate

import (
	"fmt"
	"strconv"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	inputsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/matching/common_inputs/network/v3"
	exprv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/rate_limit_descriptors/expr/v3"
	metadatav3 "github.com/envoyproxy/go-control-plane/envoy/type/metadata/v3"
	"google.golang.org/protobuf/proto"

	"envoy-rls/internal/feed"
)

// action makes one entry of a descriptor. Unless it says to skip a value that is missing, Envoy then sends no descriptor,
// and the request is not limited at all.
type action = routev3.RateLimit_Action

type presence bool

const (
	required presence = false
	optional presence = true
)

func fixed(key, value string) *action {
	return &action{ActionSpecifier: &routev3.RateLimit_Action_GenericKey_{
		GenericKey: &routev3.RateLimit_Action_GenericKey{DescriptorKey: key, DescriptorValue: value},
	}}
}

func header(name string, key feed.Part) *action {
	return &action{ActionSpecifier: &routev3.RateLimit_Action_RequestHeaders_{
		RequestHeaders: &routev3.RateLimit_Action_RequestHeaders{HeaderName: name, DescriptorKey: string(key), SkipIfAbsent: true},
	}}
}

func metadata(key string, p presence, namespace, field string) *action {
	path := []*metadatav3.MetadataKey_PathSegment{{Segment: &metadatav3.MetadataKey_PathSegment_Key{Key: field}}}
	return &action{ActionSpecifier: &routev3.RateLimit_Action_Metadata{Metadata: &routev3.RateLimit_Action_MetaData{
		DescriptorKey: key, MetadataKey: &metadatav3.MetadataKey{Key: namespace, Path: path}, SkipIfAbsent: bool(p),
	}}}
}

func remoteAddress() *action {
	return &action{ActionSpecifier: &routev3.RateLimit_Action_RemoteAddress_{RemoteAddress: new(routev3.RateLimit_Action_RemoteAddress)}}
}

// directAddress sends that of the other end of the connection.
func directAddress() *action {
	return extension(string(feed.Address), new(inputsv3.DirectSourceIPInput))
}

func expression(key, cel string) *action {
	return extension("cel", &exprv3.Descriptor{DescriptorKey: key, SkipIfError: true, ExprSpecifier: &exprv3.Descriptor_Text{Text: cel}})
}

func extension(name string, config proto.Message) *action {
	return &action{ActionSpecifier: &routev3.RateLimit_Action_Extension{Extension: &corev3.TypedExtensionConfig{Name: name, TypedConfig: pack(config)}}}
}

// certifiedPeer picks the same name from a certificate as Envoy does for the authorization API.
const certifiedPeer = "has(connection.uri_san_peer_certificate) ? connection.uri_san_peer_certificate : " +
	"has(connection.dns_san_peer_certificate) ? connection.dns_san_peer_certificate : connection.subject_peer_certificate"

// A waypoint's requests come out of a tunnel, and this is where Istio keeps what it knows of the other end.
const (
	tunnelledPeer    = "filter_state['io.istio.peer_principal']"
	tunnelledAddress = "filter_state['envoy.filters.listener.original_dst.remote_ip'].ip"
)

// scalarAt returns CEL for the text, truth value or whole number at a path in dynamic metadata. Envoy would print a double
// with six digits, so that IDs ran together, and every list as the same words.
func scalarAt(path []string) string {
	var value strings.Builder
	value.WriteString("metadata.filter_metadata")
	for _, key := range path {
		value.WriteString("[" + celString(key) + "]")
	}
	return fmt.Sprintf("type(%[1]s) == double ? int(%[1]s) : type(%[1]s) in [string, bool] ? %[1]s : ''", value.String())
}

// celString relies on CEL having Go's escapes. It has single quotes, which need none in YAML.
func celString(text string) string {
	quoted := strconv.QuoteToASCII(text)
	return "'" + strings.ReplaceAll(quoted[1:len(quoted)-1], "'", `\'`) + "'"
}
