package table

import (
	"net/netip"
	"strings"

	"envoy-rls/internal/limits/secret"
)

// ParseRange reads an address, or the address/length that Envoy's masked_remote_address sends.
func ParseRange(value string) (netip.Prefix, bool) {
	switch {
	case !strings.ContainsAny(value, ".:"): // Most values end here, without the cost of an error.
		return netip.Prefix{}, false
	case strings.Contains(value, "/"):
		prefix, err := netip.ParsePrefix(value)
		return CanonicalPrefix(prefix), err == nil
	}
	addr, err := netip.ParseAddr(value)
	return CanonicalPrefix(netip.PrefixFrom(addr, addr.BitLen())), err == nil
}

// CanonicalPrefix clears the host bits, and turns an IPv4-mapped range into the IPv4 range that it stands for.
func CanonicalPrefix(p netip.Prefix) netip.Prefix {
	const mappedBits = 96
	if p.Addr().Is4In6() && p.Bits() >= mappedBits {
		p = netip.PrefixFrom(p.Addr().Unmap(), p.Bits()-mappedBits)
	}
	return p.Masked()
}

// Canonical returns a value as a row holds it. An address, a range or a digest has one spelling there; other text is as it is.
func Canonical(value string) string {
	if digest, ok := secret.ParseRow(value); ok {
		return digest.Row()
	}
	if prefix, ok := ParseRange(value); ok {
		return string(appendRange(nil, prefix))
	}
	return value
}

func appendRange(b []byte, p netip.Prefix) []byte {
	if p.IsSingleIP() {
		return p.Addr().AppendTo(b)
	}
	return p.AppendTo(b)
}
