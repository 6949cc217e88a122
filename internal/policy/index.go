package policy

import (
	"net/netip"
	"slices"
	"strings"
)

// index finds the few items that a request could match, so that the length of a list costs next to nothing. Each item is
// filed under the keys of one of its conditions: the one whose keys the fewest other items have.
type index struct {
	shelves []*shelf
	always  []int32 // items that no key can rule out
}

// shelf holds the items that are found by one attribute, in one way.
type shelf struct {
	label
	texts   map[string][]int32
	ranges  map[netip.Prefix][]int32
	lengths []int   // of its texts or ranges, where a value is cut to those
	all     []int32 // for a value that could be anything
}

type label struct {
	attribute *Attribute
	way       way
	table     string
}

// way says which part of a value is looked up.
type way uint8

const (
	whole way = iota
	byStart
	byEnd
	byRange
	byGroup // of its row; the empty text is for any group
)

// key is something that a value has if it meets a condition. A condition has several if it has alternatives.
type key struct {
	label
	text   string
	prefix netip.Prefix
}

func newIndex(items []*Item) index {
	choices, crowds := make([][][]key, len(items)), map[key]int{}
	for i, item := range items {
		for _, c := range item.When {
			choices[i] = append(choices[i], c.keys()...)
		}
		for _, k := range slices.Concat(choices[i]...) {
			crowds[k]++
		}
	}
	crowd := func(keys []key) (most int) {
		for _, k := range keys {
			if k.text == "" && (k.way == byStart || k.way == byEnd) { // Every value has that.
				return len(items) + 1
			}
			most = max(most, crowds[k])
		}
		return most
	}
	var x index
	shelves := map[label]*shelf{}
	for i := range items {
		if len(choices[i]) == 0 {
			x.always = append(x.always, int32(i))
			continue
		}
		for _, k := range slices.MinFunc(choices[i], func(a, b []key) int { return crowd(a) - crowd(b) }) {
			if shelves[k.label] == nil {
				shelves[k.label] = &shelf{label: k.label, texts: map[string][]int32{}, ranges: map[netip.Prefix][]int32{}}
				x.shelves = append(x.shelves, shelves[k.label])
			}
			shelves[k.label].add(k, int32(i))
		}
	}
	return x
}

// keys returns the ways in which a condition could be filed. A value that meets it has one of the keys of each.
func (c *Condition) keys() [][]key {
	a := c.attribute
	switch {
	case c.Table != "":
		return [][]key{{{label: label{a, byGroup, c.Table}, text: c.Group}}}
	case c.Regex != nil:
		return [][]key{c.regexKeys()}
	}
	var starts, finishes []key
	for _, p := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(c.written, c.patterns)))) {
		start := key{label: label{attribute: a}, text: string(p)}
		end := start
		if strings.Contains(string(p), "*") {
			start.way, end.way = byStart, byEnd
			start.text, end.text = ends(string(p))
		}
		starts, finishes = append(starts, start), append(finishes, end)
	}
	for _, prefix := range c.Ranges {
		k := key{label: label{attribute: a, way: byRange}, prefix: prefix}
		starts, finishes = append(starts, k), append(finishes, k)
	}
	if slices.Equal(starts, finishes) {
		return [][]key{starts}
	}
	return [][]key{starts, finishes}
}

// regexKeys goes by the text with which the expression starts.
func (c *Condition) regexKeys() []key {
	k := key{label: label{attribute: c.attribute, way: byStart}, text: c.Regex.Start()}
	switch c.attribute.Kind {
	case Method:
		k.text = strings.ToUpper(k.text)
	case Host:
		k.text = strings.ToLower(k.text)
	case Path:
		if lower := strings.ToLower(strings.TrimSuffix(k.text, "/")); lower != k.text {
			return []key{k, {label: k.label, text: lower}}
		}
	default:
	}
	return []key{k}
}

func (s *shelf) add(k key, item int32) {
	length := len(k.text)
	if s.way == byRange {
		s.ranges[k.prefix], length = append(s.ranges[k.prefix], item), k.prefix.Bits()
	} else {
		s.texts[k.text] = append(s.texts[k.text], item)
	}
	if at, known := slices.BinarySearch(s.lengths, length); !known {
		s.lengths = slices.Insert(s.lengths, at, length)
	}
	s.all = append(s.all, item)
}

// find returns the positions of the items that the request could match, in order.
func (x *index) find(r *request) []int32 {
	found := r.candidates[:0]
	found = append(found, x.always...)
	for _, s := range x.shelves {
		v := r.values[s.attribute.slot]
		switch {
		case v.unknown, s.way == byGroup && r.unread(s.table):
			found = append(found, s.all...)
		case v.text == "":
		case s.attribute.Kind == Path && r.rawPath != v.text:
			found = s.find(s.find(found, r, v.text), r, r.rawPath)
		default:
			found = s.find(found, r, v.text)
		}
	}
	slices.Sort(found)
	r.candidates = slices.Compact(found)
	return r.candidates
}

func (s *shelf) find(found []int32, r *request, value string) []int32 {
	switch s.way {
	case whole:
		return append(found, s.texts[value]...)
	case byGroup:
		if row, ok := r.row(value, s.table); ok {
			return append(append(found, s.texts[""]...), s.texts[row.Group]...)
		}
	case byRange:
		address := r.rangeOf(s.attribute).Addr()
		for _, bits := range s.lengths {
			if around, err := address.Prefix(bits); err == nil {
				found = append(found, s.ranges[around]...)
			}
		}
	case byStart, byEnd:
		for _, length := range s.lengths {
			switch {
			case length > len(value):
				return found
			case s.way == byStart:
				found = append(found, s.texts[value[:length]]...)
			default:
				found = append(found, s.texts[value[len(value)-length:]]...)
			}
		}
	}
	return found
}
