package limits

import (
	"slices"
	"strings"

	"envoy-rls/internal/limits/secret"
)

// Secrecy is what rules say of a key's values.
type Secrecy uint8

// Where rules differ, the last of these wins.
const (
	ByName Secrecy = iota // they are secret if the key is named like a credential
	Public
	Secret
)

// SecrecyOf returns what `secret: true` or `secret: false` says.
func SecrecyOf(isSecret bool) Secrecy {
	if isSecret {
		return Secret
	}
	return Public
}

func (s Secrecy) String() string { return [...]string{"", "false", "true"}[s] }

func (s Secrecy) hides(key string) bool { return s == Secret || s == ByName && secret.Named(key) }

// settleSecrecy has what one rule says of its key hold throughout the domain, also for entries that match no rule.
func (d *Domain) settleSecrecy() {
	d.secrecy = map[string]Secrecy{}
	for r := range Walk(d.Rules) {
		if r.Secrecy != ByName {
			d.secrecy[r.Key] = max(d.secrecy[r.Key], r.Secrecy)
		}
	}
	for r := range Walk(d.Rules) {
		r.Secrecy = d.secrecy[r.Key]
	}
}

// Secret reports whether the values of a key or an attribute are credentials. d may be nil.
func (d *Domain) Secret(key string) bool {
	switch {
	case d == nil:
		return secret.Named(key)
	case d.List != nil && d.List.Declares(key):
		return d.List.Secret(key) || d.secrecy[key] == Secret
	default:
		return d.secrecy[key].hides(key)
	}
}

// Hides reports whether an entry's value may be shown only in its masked form. d may be nil.
func (d *Domain) Hides(e Entry) bool {
	if e.Value == "" {
		return false
	}
	return d.Secret(e.Key) || secret.InQuery(e.Value) && (d == nil || d.secrecy[e.Key] != Public)
}

// shortestNamedSecret keeps words such as "anonymous" readable in a rule for a secret key.
const shortestNamedSecret = 12

// Shown returns one of the rule's values as it may be shown. A pattern is no secret.
func (r *Rule) Shown(value string) string {
	if len(value) < shortestNamedSecret || strings.Contains(value, "*") || !r.Secrecy.hides(r.Key) {
		return value
	}
	return secret.Mask(value).Short()
}

// ShownAll is [Rule.Shown] for each of the values.
func (r *Rule) ShownAll(values []string) []string {
	shown := make([]string, len(values))
	for i, value := range values {
		shown[i] = r.Shown(value)
	}
	return shown
}

// SecretTable reports whether a table's rows are credentials: a secret is looked up in it, or it is named for them.
func (s *RuleSet) SecretTable(name string) bool {
	used := false
	for _, d := range s.Domains {
		for key, names := range d.lookups() {
			if slices.Contains(names, name) && d.Secret(key) {
				return true
			}
			used = used || slices.Contains(names, name)
		}
	}
	return !used && (strings.EqualFold(name, "keys") || secret.Named(strings.TrimSuffix(name, "s")))
}
