package replay

import (
	"fmt"
	"regexp"
	"strings"

	"envoy-rls/internal/limits"
)

// Template is a descriptor in whose values {name} stands for a field of the line.
type Template struct{ entries []limits.Entry }

var placeholder = regexp.MustCompile(`\{([^{}]+)\}`)

// ParseTemplate reads key=value[,key=value...].
func ParseTemplate(text string) (Template, error) {
	entries, err := limits.ParseEntries(text)
	if err != nil {
		return Template{}, err
	}
	for _, e := range entries {
		if _, _, err := cutMask(e.Value); err != nil && e.Key == maskedKey {
			return Template{}, fmt.Errorf("descriptor %q: %w", text, err)
		}
		if strings.ContainsAny(e.Key+placeholder.ReplaceAllString(e.Value, ""), "{}") {
			return Template{}, fmt.Errorf("descriptor %q: braces go around the name of a field, in a value, as in user={x_user}", text)
		}
	}
	if entries[len(entries)-1].Key == limits.SettleKey {
		return Template{}, fmt.Errorf("descriptor %q: give only the one with %s, which replay settles when its request ends", text, limits.ReserveKey)
	}
	return Template{entries}, nil
}

// boundTemplate is a template whose fields are being read.
type boundTemplate struct {
	entries []boundEntry
	filled  []limits.Entry // from the current line
}

// boundEntry has the value texts[0], fields[0], texts[1] and so on, up to the last text.
type boundEntry struct {
	key    string
	texts  []string
	fields []*field

	address bool  // the value is the client's
	mask    *mask // if Envoy sends a range around that
}

func (t Template) bind(fs *fields) (bound boundTemplate) {
	for _, e := range t.entries {
		b := boundEntry{key: e.Key, address: e.Key == addressKey || e.Key == maskedKey}
		if e.Key == maskedKey {
			b.mask = new(mask)
			e.Value, *b.mask, _ = cutMask(e.Value) // ParseTemplate has checked it.
		}
		b.texts = placeholder.Split(e.Value, -1)
		for _, match := range placeholder.FindAllStringSubmatch(e.Value, -1) {
			b.fields = append(b.fields, fs.want(match[1]))
		}
		bound.entries, bound.filled = append(bound.entries, b), append(bound.filled, e)
	}
	return bound
}

// fill appends the current line's descriptors. As in Envoy, one that lacks a value is left out.
func fill(descriptors []limits.Descriptor, templates []boundTemplate) []limits.Descriptor {
	for _, t := range templates {
		if t.fill() {
			descriptors = append(descriptors, limits.Descriptor{Entries: t.filled})
		}
	}
	return descriptors
}

func (t boundTemplate) fill() bool {
	for i, e := range t.entries {
		value := e.texts[0]
		for n, f := range e.fields {
			if f.value == nil {
				return false
			}
			value += string(f.value) + e.texts[n+1]
		}
		if e.address {
			value = clientAddress(value)
		}
		if e.mask != nil {
			value = e.mask.apply(value)
		}
		t.filled[i].Value = value
	}
	return true
}
