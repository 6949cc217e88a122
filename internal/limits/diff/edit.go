package diff

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"envoy-rls/internal/limits"
)

// Edit is one key of a rule file whose value has changed, however that came about: it may be the file's default or an
// overlay that was edited. Long values are cut short.
type Edit struct {
	Key string `json:"key"`
	// From and To are empty where the key is not set. Of values and cidr they are what was dropped and what was added.
	From string `json:"from"`
	To   string `json:"to"`
}

func (e Edit) String() string {
	if e.Key != valuesKey && e.Key != cidrKey {
		return fmt.Sprintf("%s %s -> %s", e.Key, cmp.Or(e.From, "none"), cmp.Or(e.To, "none"))
	}
	var parts []string
	if e.From != "" {
		parts = append(parts, "loses "+e.From)
	}
	if e.To != "" {
		parts = append(parts, "gains "+e.To)
	}
	return e.Key + " " + strings.Join(parts, " and ")
}

const valuesKey, cidrKey = "values", "cidr"

// field is a field of a struct, and the key of a rule file that sets it.
type field struct {
	index []int
	key   string
}

// Every exported field is compared unless it is named here, so that a new one cannot be forgotten.
var (
	limitFields   = fieldsOf[limits.Limit]("Source", "Rule", "Index", "Uncapped", "Cooldown", "Escalation")
	ruleFields    = fieldsOf[limits.Rule]("Source", "Listed", "Parent", "Path", "Limits", "Children", "Settings", "Values", "CIDRs")
	settingFields = fieldsOf[limits.Settings]("Algorithm", "Charge") // Each limit has its own copy of those.
)

// keys are those that are not their field's name in snake case.
var keys = map[string]string{
	"Amount": "requests_per_unit", "Multiplier": "unit_multiplier", "Zone": "time_zone",
	"Shadow": "shadow_mode", "Quota": "quota_mode", "Shared": "share_threshold", "Secrecy": "secret",
}

var wordStart = regexp.MustCompile(`\B[A-Z]`)

func fieldsOf[T limits.Limit | limits.Rule | limits.Settings](except ...string) (fields []field) {
	for _, f := range reflect.VisibleFields(reflect.TypeFor[T]()) {
		if f.IsExported() && !f.Anonymous && !slices.Contains(except, f.Name) {
			fields = append(fields, field{f.Index, cmp.Or(keys[f.Name], strings.ToLower(wordStart.ReplaceAllString(f.Name, "_$0")))})
		}
	}
	return fields
}

func editsOfLimit(before, after *limits.Limit) []Edit {
	a, b := *before, *after
	a.Multiplier, b.Multiplier = max(a.Multiplier, 1), max(b.Multiplier, 1)
	places, wasPlaces := b.Algorithm.Traits().Places, a.Algorithm.Traits().Places
	edits := editsOf(limitFields, &a, &b)
	if i := slices.IndexFunc(edits, func(e Edit) bool { return e.Key == keys["Amount"] }); i >= 0 && places && wasPlaces {
		edits[i].Key = "max"
	}
	for _, e := range []Edit{
		{"cooldown", a.Cooldowns(), b.Cooldowns()},
		{"forget_after", text(reflect.ValueOf(a.ForgetAfter())), text(reflect.ValueOf(b.ForgetAfter()))},
	} {
		if e.From != e.To {
			edits = append(edits, e)
		}
	}
	return edits
}

// editsOfRule leaves out the rule's limits and children. overtaken is a pattern that used to be tried before it, or nil.
func editsOfRule(before, after, overtaken *limits.Rule) []Edit {
	edits := slices.Concat(
		editOfSet(valuesKey, after.ShownAll(before.Values), after.ShownAll(after.Values)), editOfSet(cidrKey, before.CIDRs, after.CIDRs), editsOf(ruleFields, before, after))
	if len(after.Limits) > 0 {
		edits = append(edits, editsOf(settingFields, &before.Settings, &after.Settings)...)
	}
	if overtaken != nil {
		edits = append(edits, Edit{"order", short("after " + overtaken.Selector()), "before it"})
	}
	return edits
}

func editsOf[T limits.Limit | limits.Rule | limits.Settings](fields []field, before, after *T) (edits []Edit) {
	for _, f := range fields {
		a, b := reflect.ValueOf(before).Elem().FieldByIndex(f.index), reflect.ValueOf(after).Elem().FieldByIndex(f.index)
		if a.Comparable() && a.Equal(b) {
			continue
		}
		if from, to := text(a), text(b); from != to {
			edits = append(edits, Edit{f.key, short(from), short(to)})
		}
	}
	return edits
}

func text(v reflect.Value) string {
	if v.IsZero() && !v.CanUint() && v.Kind() != reflect.Bool {
		return ""
	}
	switch value := v.Interface().(type) {
	case json.RawMessage:
		return string(value)
	case limits.Charge:
		if value == limits.ChargeMixed { // It is the default, for which there is no word to write.
			return ""
		}
	}
	return fmt.Sprint(v)
}

func editOfSet[T comparable](key string, before, after []T) []Edit {
	if slices.Equal(before, after) {
		return nil
	}
	if e := (Edit{key, missing(before, after), missing(after, before)}); e.From != "" || e.To != "" {
		return []Edit{e}
	}
	return nil
}

// missing shows the items of one list that another lacks.
func missing[T comparable](items, from []T) string {
	const shown = 5
	has := make(map[T]bool, len(from))
	for _, item := range from {
		has[item] = true
	}
	lacks := slices.DeleteFunc(slices.Clone(items), func(item T) bool { return has[item] })
	switch {
	case len(lacks) == 0:
		return ""
	case len(lacks) > shown:
		return fmt.Sprintf("%s and %d more", short(fmt.Sprint(lacks[:shown])), len(lacks)-shown)
	default:
		return short(fmt.Sprint(lacks))
	}
}

func short(text string) string {
	if cut := fmt.Sprintf("%.200s", text); len(cut) < len(text) {
		return cut + "..."
	}
	return text
}
