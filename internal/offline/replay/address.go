package replay

import (
	"fmt"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
)

// The keys of Envoy's actions that send the client's address.
const (
	addressKey = "remote_address"
	maskedKey  = "masked_remote_address"
)

// clientAddress gives what Envoy's remote_address action sends. Istio and Envoy Gateway log the address with its port,
// which would make a client of each connection. Of a list in x-forwarded-for Envoy takes the last.
func clientAddress(logged string) string {
	address := strings.TrimSpace(logged[strings.LastIndexByte(logged, ',')+1:])
	if strings.Count(address, ":") == 1 || strings.HasPrefix(address, "[") {
		if withPort, err := netip.ParseAddrPort(address); err == nil {
			return withPort.Addr().String()
		}
	}
	return address
}

// mask is how many bits of an address the masked_remote_address action keeps.
type mask struct{ v4, v6 int }

// wholeAddress is Envoy's default.
var wholeAddress = mask{32, 128}

var maskSuffix = regexp.MustCompile(`\}/(\d{1,3})(?:/(\d{1,3}))?$`)

// cutMask takes /V4 or /V4/V6 from the end of a template's value.
func cutMask(value string) (rest string, m mask, err error) {
	m = wholeAddress
	parts := maskSuffix.FindStringSubmatch(value)
	if parts == nil {
		return value, m, nil
	}
	m.v4, _ = strconv.Atoi(parts[1]) // They are digits.
	if parts[2] != "" {
		m.v6, _ = strconv.Atoi(parts[2])
	}
	if m.v4 > wholeAddress.v4 || m.v6 > wholeAddress.v6 {
		err = fmt.Errorf("want the bits of IPv4 and then of IPv6, as in {downstream_remote_address}/24/64, not %s", parts[0][1:])
	}
	return strings.TrimSuffix(value, parts[0][1:]), m, err
}

// apply leaves what is no address as it is, such as a range that the log has already.
func (m mask) apply(address string) string {
	addr, err := netip.ParseAddr(address)
	if err != nil {
		return address
	}
	bits := m.v6
	if addr.Is4() {
		bits = m.v4
	}
	return netip.PrefixFrom(addr, bits).Masked().String()
}
