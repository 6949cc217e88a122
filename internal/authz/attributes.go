package authz

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/VictoriaMetrics/easyproto"

	"envoy-rls/internal/feed"
	"envoy-rls/internal/limits"
)

// The fields of AttributeContext.HttpRequest, and of HeaderValue.
const (
	httpMethod     = 2
	httpHeader     = 3
	httpPath       = 4
	httpHost       = 5
	httpRawHeaders = 13

	headerRawValue = 3
)

// httpRequest collects attributes from the fields of an HttpRequest.
type httpRequest struct {
	*list
	found        []limits.Entry
	forwardedFor string
	atEdge       bool // Envoy has use_remote_address
}

// attributes appends to room the same that the rate limit filter would have sent.
func (l *list) attributes(c *check, hops int, room []limits.Entry) (_ []limits.Entry, ok bool) {
	r := httpRequest{list: l, found: room}
	f := fields{rest: c.http}
	for f.next() {
		switch f.FieldNum {
		case httpMethod:
			r.add(feed.Method, f.text())
		case httpHost:
			r.add(feed.Host, f.text())
		case httpPath:
			r.add(feed.Path, f.text())
		case httpHeader:
			name, value := pair(f.bytes())
			r.header(name, value, true)
		case httpRawHeaders:
			r.rawHeaders(f.bytes())
		}
	}
	r.add(feed.Address, r.clientAddress(c.peerAddress, hops))
	r.add(feed.Peer, c.peerName)
	for _, a := range l.metadata {
		value := scalarAt(c.metadata, feed.MetadataPath(a, cmp.Or(c.jwtPayload, feed.DefaultJWTPayload)))
		r.found = append(r.found, limits.Entry{Key: a.Name, Value: value})
	}
	return r.found, !f.malformed
}

func (r *httpRequest) add(part feed.Part, value string) { r.found = r.Append(r.found, part, value) }

func (r *httpRequest) rawHeaders(headerMap []byte) {
	for f := (fields{rest: headerMap}); f.next(); {
		name, value := pair(f.bytes())
		if value == "" {
			value, _, _ = easyproto.GetString(f.bytes(), headerRawValue)
		}
		r.header(name, value, false)
	}
}

func (r *httpRequest) header(name, value string, joined bool) {
	switch name {
	case "x-forwarded-for":
		r.forwardedFor = value
	case "x-envoy-external-address":
		r.atEdge = true
	}
	part, needed := r.headers[name]
	if !needed {
		return
	}
	if joined {
		value = firstValue(name, value)
	}
	// Only a header's first value counts, and leaving the others out keeps a request from taking memory with them.
	before := len(r.found)
	r.add(part, value)
	if slices.ContainsFunc(r.found[:before], func(e limits.Entry) bool { return e.Key == r.found[before].Key }) {
		r.found = r.found[:before]
	}
}

// joinedForUpstream are headers whose repeats Envoy joins as it reads them, for the application too.
var joinedForUpstream = []string{"authorization", "user-agent", "x-forwarded-for"}

// firstValue takes a header as a Check has it unless encode_raw_headers is set: with its repeats, joined by commas. The
// application may read just the first, so each second value would otherwise gain a budget.
func firstValue(name, joined string) string {
	first, _, repeated := strings.Cut(joined, ",")
	if repeated && slices.Contains(joinedForUpstream, name) {
		return joined
	}
	return first
}

// clientAddress first takes off X-Forwarded-For what an Envoy at the edge has just put on it: the peer's address or, for a
// peer on loopback, its own.
func (r *httpRequest) clientAddress(peer string, hops int) string {
	if hops <= 0 {
		return peer
	}
	rest, last := feed.CutLastHop(r.forwardedFor)
	address, _ := netip.ParseAddr(peer)
	if last == peer || r.atEdge && address.IsLoopback() {
		return feed.ClientAddress(peer, rest, hops)
	}
	return feed.ClientAddress(peer, r.forwardedFor, hops)
}

// The fields of google.protobuf.Value.
const (
	valueNumber = 2
	valueString = 3
	valueBool   = 4
	valueStruct = 5
)

// scalarAt returns the text, truth value or whole number at a path in an encoded Metadata, whose namespaces are laid out as
// a Struct's members are.
func scalarAt(metadata []byte, path []string) string {
	value := member(member(metadata, path[0]), path[1])
	for _, key := range path[2:] {
		value = member(within(value, valueStruct), key)
	}
	f := fields{rest: value}
	f.next()
	switch f.FieldNum {
	case valueString:
		return f.text()
	case valueNumber:
		n, _ := f.Double()
		return strconv.FormatInt(int64(n), 10)
	case valueBool:
		truth, _ := f.Bool()
		return strconv.FormatBool(truth)
	default:
		return ""
	}
}

// member returns the encoded value of a key, in the map that is a message's first field.
func member(message []byte, key string) []byte {
	for f := (fields{rest: message}); f.next(); {
		if name, _ := pair(f.bytes()); f.FieldNum == 1 && name == key {
			return within(f.bytes(), pairValue)
		}
	}
	return nil
}
