package policy

import (
	"net/netip"
	"strings"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/secret"
	"envoy-rls/internal/limits/table"
)

// request is the attributes of one request, and the memory in which it is matched.
type request struct {
	list   *List
	tables table.View
	values []value // by slot
	body   Body

	rawPath string       // without the query
	address netip.Prefix // its value, parsed

	// An operator names a client and no request: what is not given could be anything.
	operator bool

	rows       []foundRow
	candidates []int32
	picks      []pick
	entries    []limits.Entry
}

// value is what a request has for one attribute.
type value struct {
	text    string // in normal form; empty if missing
	given   bool
	unknown bool // it could be anything, or missing
}

// foundRow saves looking up one attribute in one table twice.
type foundRow struct {
	value, table string
	row          table.Row
	found        bool
}

// read returns a request, which the caller must release.
func (l *List) read(entries []limits.Entry, operator bool, tables table.View) *request {
	r := l.requests.Get().(*request)
	r.tables, r.operator, r.body, r.rows = tables, operator, Body{}, r.rows[:0]
	clear(r.values)
	for _, e := range entries {
		if a := l.byName[e.Key]; a == nil {
			r.body.read(e)
		} else if !r.values[a.slot].given {
			r.values[a.slot] = value{text: e.Value, given: true}
		}
	}
	var query string
	r.rawPath, query = splitTarget(r.values[Path].text)
	for _, a := range l.Attributes {
		if a.used {
			r.normalise(a, query)
		}
	}
	return r
}

func (r *request) release() { r.list.requests.Put(r) }

func (r *request) normalise(a *Attribute, query string) {
	v := &r.values[a.slot]
	v.unknown = r.operator && !v.given
	switch {
	case secret.IsStandIn(v.text): // It was made from a value in normal form.
		if a.Kind == Address {
			r.address = netip.Prefix{}
		}
	case a.Kind == Method:
		v.text = strings.ToUpper(v.text)
	case a.Kind == Host:
		v.text = normalHost(v.text)
	case a.Kind == Path:
		v.text = normalPath(r.rawPath)
	case a.Kind == Address:
		v.text = r.readAddress(v.text)
	case a.Kind == Header && a.Field == "authorization":
		v.text = withoutBearer(v.text)
	case a.Kind == Query && !v.given:
		v.text = queryValue(query, a.Field)
	case a.Kind == Parent && !v.given:
		*v = r.parent(a)
	}
}

// readAddress takes text that is no address to be missing, or each such text would have a budget.
func (r *request) readAddress(text string) string {
	if addr, err := netip.ParseAddr(text); err == nil && addr.Is4() { // Most are, and those have only one spelling.
		r.address = netip.PrefixFrom(addr, addr.BitLen())
		return text
	}
	r.address = parseAddress(text)
	if !r.address.IsValid() {
		return ""
	}
	if r.address.IsSingleIP() {
		return r.address.Addr().String()
	}
	return r.address.String()
}

func (r *request) parent(a *Attribute) value {
	child := r.values[a.child.slot]
	if child.unknown || child.text == "" {
		return value{unknown: child.unknown}
	}
	row, _ := r.row(child.text, a.Table)
	return value{text: row.Parent, unknown: r.unread(a.Table)}
}

func (r *request) unread(name string) bool {
	_, read := r.tables.Get(name)
	return !read
}

func (r *request) row(value, name string) (table.Row, bool) {
	for i := range r.rows {
		if f := &r.rows[i]; f.table == name && f.value == value {
			return f.row, f.found
		}
	}
	f := foundRow{value: value, table: name}
	f.row, f.found = r.tables.Find(name, value)
	r.rows = append(r.rows, f)
	return f.row, f.found
}

// entry returns an attribute as it picks a counter. Where a parent's table is unread, its child stands in.
func (r *request) entry(a *Attribute) limits.Entry {
	v := r.values[a.slot]
	switch {
	case v.unknown && a.Kind == Parent:
		return r.entry(a.child)
	case a.Kind == Address && r.address.Addr().Is6() && r.address.Bits() > a.IPv6Prefix:
		v.text = netip.PrefixFrom(r.address.Addr(), a.IPv6Prefix).Masked().String()
	}
	return limits.Entry{Key: a.Name, Value: v.text}
}
