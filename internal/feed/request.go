package feed

import (
	"net/netip"
	"strconv"
	"strings"

	"envoy-rls/internal/limits"
)

// Request is a descriptor that starts with [RequestKey], read.
type Request struct {
	Setup      Setup
	Attributes []limits.Entry
	HasBody    bool // this is the call that follows a [ReadField]
}

// ReadRequest appends the attributes to room.
func (f *Feed) ReadRequest(entries, room []limits.Entry) Request {
	r := Request{Setup: Setup(entries[0].Value), Attributes: room}
	var peer, forwarded string
	var hops int
	for _, e := range entries[1:] {
		switch e.Key {
		case string(Address), RemoteAddressKey:
			peer = e.Value
		case ForwardedKey:
			forwarded = e.Value
		case HopsKey:
			hops, _ = strconv.Atoi(e.Value) // Anything else trusts no proxy.
		default:
			r.HasBody = r.HasBody || e.Key == BodyKey
			r.Attributes = f.Append(r.Attributes, Part(e.Key), e.Value)
		}
	}
	r.Attributes = f.Append(r.Attributes, Address, ClientAddress(peer, forwarded, hops))
	return r
}

// ClientAddress returns the address that the outermost of so many trusted proxies has put into X-Forwarded-For, as that
// header reached Envoy. Like Envoy, it falls back on the peer's if there is none.
func ClientAddress(peer, forwardedFor string, hops int) string {
	var found string
	for range hops {
		if forwardedFor == "" {
			return peer
		}
		forwardedFor, found = CutLastHop(forwardedFor)
	}
	if found == "" {
		return peer
	}
	if _, err := netip.ParseAddr(found); err != nil {
		return peer
	}
	return found
}

// CutLastHop takes the last address off an X-Forwarded-For.
func CutLastHop(forwardedFor string) (rest, last string) {
	comma := strings.LastIndexByte(forwardedFor, ',')
	return forwardedFor[:max(comma, 0)], strings.TrimSpace(forwardedFor[comma+1:])
}
