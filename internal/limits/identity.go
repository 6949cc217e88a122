package limits

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"strconv"
	"strings"

	"envoy-rls/internal/limits/secret"
)

// CounterID identifies a counter: 128 bits of the SHA-256 of its domain, algorithm, period, time zone and counted
// entries, each preceded by its length so that no two identities have the same bytes. The amount is no part of it, so
// editing one keeps usage. Redis keys are made from it, so a change to anything in this file is a new storage format.
type CounterID [16]byte

// DescriptorID identifies one descriptor of a domain, without holding its values.
type DescriptorID [16]byte

// IdentifyDescriptor returns a descriptor's ID.
func IdentifyDescriptor(domain string, entries []Entry) DescriptorID {
	if HasStandIn(entries) {
		id, _ := located(entries, CounterID(IdentifyDescriptor(domain, blinded(entries))))
		return DescriptorID(id)
	}
	b := appendField(make([]byte, 0, scratchSize), domain)
	for _, e := range entries {
		b = appendField(appendField(b, e.Key), e.Value)
	}
	return DescriptorID(digest(b))
}

// scratchSize is enough for most identities to be put together on the stack.
const scratchSize = 256

// counted is an entry that takes part in picking a limit's counter.
type counted struct {
	entry   int    // its position in the descriptor
	pattern string // stands in for its value, if its rule is shared
}

const (
	ownValue    = 'v'
	sharedValue = 'p'
)

// Counter returns the counter that the limit keeps for entries that match its rule.
func (l *Limit) Counter(domain string, entries []Entry) CounterID {
	counter := l.counterAs(l.identity, domain, entries)
	if l.Private() {
		id := identify(domain, entries, l.Listed())
		return counter.Derive("private to " + string(id[:]))
	}
	return counter
}

func (l *Limit) counterAs(identity, domain string, entries []Entry) CounterID {
	b := append(appendField(make([]byte, 0, scratchSize), domain), identity...)
	if l.Listed() {
		return digest(appendDigests(b, entries))
	}
	if HasStandIn(entries) {
		id, _ := located(entries, l.counterAs(identity, domain, blinded(entries)))
		return id
	}
	for _, c := range l.counted {
		b = appendField(b, entries[c.entry].Key)
		if c.pattern == "" {
			b = appendField(append(b, ownValue), entries[c.entry].Value)
		} else {
			b = appendField(append(b, sharedValue), c.pattern)
		}
	}
	return digest(b)
}

// appendDigests puts each value's digest in its place, so that an operator who knows only the digest can find the counter.
func appendDigests(b []byte, entries []Entry) []byte {
	for _, e := range entries {
		sum := secret.Sum(e.Value)
		b = append(appendField(b, e.Key), sum[:]...)
	}
	return b
}

// Derive returns another counter that belongs to c, for a purpose that the caller names.
func (c CounterID) Derive(purpose string) CounterID {
	return digest(appendField(c[:], purpose))
}

func digest(b []byte) CounterID {
	sum := sha256.Sum256(b)
	return CounterID(sum[:len(CounterID{})])
}

func appendField(b []byte, field string) []byte {
	return append(binary.AppendUvarint(b, uint64(len(field))), field...)
}

// identifyList gives a rule's limits their identities. Of limits that would have the same counters, the first that is
// enforced keeps those, and the others are told apart by name. So no shadow limit has a say in an enforced one's counters.
func identifyList(list []*Limit) {
	for _, l := range list {
		name := ""
		if slices.ContainsFunc(list, func(other *Limit) bool { return other.precedes(l) && other.CountsLike(l) }) {
			name = l.Name
		}
		l.identity = l.identityAs(name)
	}
}

// precedes orders the limits of a list: the enforced ones first, and otherwise as written.
func (l *Limit) precedes(other *Limit) bool {
	if l.Shadow != other.Shadow {
		return other.Shadow
	}
	return l.Index < other.Index
}

// identifyAfterSwitch is for a copy of original that has another algorithm.
func (l *Limit) identifyAfterSwitch(original *Limit) {
	name := ""
	clashes := func(other *Limit) bool { return other != original && other.CountsLike(l) }
	if original.identity != original.identityAs("") || l.Rule != nil && slices.ContainsFunc(l.Rule.Limits, clashes) {
		name = l.Name
	}
	l.identity, l.moved = l.identityAs(name), false
}

// CountsLike reports whether two limits of one rule would have the same counters, but for their names.
func (l *Limit) CountsLike(other *Limit) bool {
	return l.shape() == other.shape() && slices.Equal(l.counted, other.counted)
}

func (l *Limit) identityAs(name string) string { return string(appendField([]byte(l.shape()), name)) }

func (l *Limit) shape() string {
	calendar := ""
	if l.Zone != nil {
		calendar = l.Unit.String() + " " + l.Zone.String()
	}
	b := appendField(nil, l.Algorithm.String())
	b = appendField(b, strconv.FormatInt(int64(l.Period().Seconds()), 10))
	b = appendField(b, calendar)
	if l.Listed() { // Items share a counter only within a name, and a shadow never does with an enforced one.
		b = appendField(appendField(appendField(b, "list"), l.Name), strconv.FormatBool(l.Shadow))
		b = appendField(b, strings.Join(l.CountBy, ","))
	}
	return string(b)
}

// countedEntries follows the order of CountBy, so that rules which nest the same keys differently can share a counter.
func countedEntries(l *Limit) []counted {
	chain := l.Rule.Chain()
	all := make([]counted, len(chain))
	for i, r := range chain {
		all[i] = counted{entry: i, pattern: r.pattern}
	}
	if l.CountBy == nil {
		return all
	}
	var chosen []counted
	for _, key := range l.CountBy {
		for i, r := range chain {
			if r.Key == key {
				chosen = append(chosen, all[i])
			}
		}
	}
	return chosen
}

// sharedPattern is a digest of what a shared rule selects, in whatever order that is listed.
func sharedPattern(r *Rule) string {
	if !r.Shared {
		return ""
	}
	b := binary.AppendUvarint(nil, uint64(len(r.Values)))
	b = binary.AppendUvarint(b, uint64(len(r.CIDRs)))
	for _, choice := range slices.Sorted(slices.Values(r.choices())) {
		b = appendField(b, choice)
	}
	if r.Regex != nil {
		b = appendField(b, r.Regex.text)
	}
	sum := digest(b)
	return string(sum[:])
}
