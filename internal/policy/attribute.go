package policy

import (
	"slices"

	"envoy-rls/internal/limits"
)

// Attribute is something about a request that items may match on, or be counted per.
type Attribute struct {
	Name string
	Kind Kind

	Field    string   // the name of the header, in lower case, of the query parameter, of the claim, or of a Parent's child
	Metadata []string // a namespace, and the keys down to the value
	Table    string   // in which a Parent's child has its row

	IPv6Prefix int // of the Address: how many bits of an IPv6 address tell one client from another
	Secret     bool
	Source     limits.Source // zero if no file declares it

	slot  int // in List.Attributes
	child *Attribute
	used  bool
}

// Kind says where an attribute comes from.
type Kind uint8

// The kinds. Up to Model they are built in, and each is one attribute.
const (
	Method Kind = iota
	Host
	Path
	Address
	Route
	Peer
	Model
	Header
	Query
	Claim
	Metadata
	Parent
)

var kindNames = [...]string{"method", "host", "path", addressName, "route", "peer", "model", "header", "query", "claim", "metadata", "parent_of"}

// String gives a built-in attribute's name, or the key that declares one of this kind.
func (k Kind) String() string { return kindNames[k] }

const addressName = "address"

// DefaultIPv6Prefix is the usual [Attribute.IPv6Prefix]: what one network, such as a home's, is given at least.
const DefaultIPv6Prefix = 64

// MaxAttributes is how many attributes a domain may declare.
const MaxAttributes = 64

// LimitKey is the key of the one entry of a limit that has no `per`. Its value is the limit's name.
const LimitKey = "limit"

// BuiltIn returns the attributes that need no declaration, in the order of their kinds.
func BuiltIn() (attributes []*Attribute) {
	for kind := range Header {
		attributes = append(attributes, &Attribute{Name: kind.String(), Kind: kind})
	}
	attributes[Address].IPv6Prefix = DefaultIPv6Prefix
	return attributes
}

// Equal reports whether two declarations say the same.
func (a *Attribute) Equal(b *Attribute) bool {
	return a.Kind == b.Kind && a.Field == b.Field && slices.Equal(a.Metadata, b.Metadata) && a.Table == b.Table &&
		a.IPv6Prefix == b.IPv6Prefix && a.Secret == b.Secret
}

// Used reports whether any item depends on the attribute.
func (a *Attribute) Used() bool { return a.used }

// descendsFrom reports whether a is other, or is found from it through parent columns.
func (a *Attribute) descendsFrom(other *Attribute) bool {
	return a == other || a.Kind == Parent && a.child.descendsFrom(other)
}
