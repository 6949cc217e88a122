package table

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// Unlimited is the amount of a limit that counts and never refuses.
const Unlimited = math.MaxUint64

// Row is what a table says of one value. The groups and column names that a table holds are in lower case, so that the
// letter case of neither a file nor a rule matters.
type Row struct {
	Value   string    // text, an address, a range or a digest, as [Canonical] writes it
	Group   string    // empty for none
	Parent  string    // whom the value belongs to, such as a key's organisation; empty for none
	Expires time.Time // zero for never; kept to the millisecond
	Starts  Starts
	Moved   time.Time // when Starts was set or last changed, to the millisecond; zero if that is not known

	amounts string // for each, a field with its column's name and then the number
}

// Expired reports whether the row has ended by now.
func (r Row) Expired(now time.Time) bool { return !r.Expires.IsZero() && !now.Before(r.Expires) }

// HasAmounts reports whether the row replaces any limit's amount.
func (r Row) HasAmounts() bool { return r.amounts != "" }

// Amounts yields the columns in which the row has an amount, by name.
func (r Row) Amounts(yield func(column string, amount uint64) bool) {
	for rest := r.amounts; rest != ""; {
		column, tail := cutField(rest)
		var amount uint64
		if amount, rest = cutNumber(tail); !yield(column, amount) {
			return
		}
	}
}

// Amount returns the row's amount for the limit of that name, if it has one.
func (r Row) Amount(limit string) (uint64, bool) {
	for column, amount := range r.Amounts {
		if strings.EqualFold(column, limit) {
			return amount, true
		}
	}
	return 0, false
}

// WithoutAmounts returns the row with its other terms alone.
func (r Row) WithoutAmounts() Row {
	r.amounts = ""
	return r
}

// WithAmount returns the row with an amount in a column in which it had none.
func (r Row) WithAmount(column string, amount uint64) Row {
	column = strings.ToLower(column)
	rest := r.amounts // They are kept in order, so that equal rows have equal records.
	for rest != "" {
		other, tail := cutField(rest)
		if other > column {
			break
		}
		_, rest = cutNumber(tail)
	}
	added := binary.AppendUvarint(appendField(make([]byte, 0, 64), column), amount)
	r.amounts = r.amounts[:len(r.amounts)-len(rest)] + string(added) + rest
	return r
}

// Terms describes all of the row but its value: "group pro, month 5000, expires 2027-06-30T00:00:00Z".
func (r Row) Terms() string {
	var terms []string
	if r.Group != "" {
		terms = append(terms, "group "+r.Group)
	}
	if r.Parent != "" {
		terms = append(terms, "parent "+r.Parent)
	}
	if !r.Starts.IsZero() {
		terms = append(terms, "starts "+r.Starts.String())
	}
	for column, amount := range r.Amounts {
		terms = append(terms, column+" "+FormatAmount(amount))
	}
	if !r.Expires.IsZero() {
		terms = append(terms, "expires "+r.Expires.UTC().Format(time.RFC3339))
	}
	if terms == nil {
		return "no group"
	}
	return strings.Join(terms, ", ")
}

// FormatAmount gives the number, or "unlimited".
func FormatAmount(amount uint64) string {
	if amount == Unlimited {
		return "unlimited"
	}
	return fmt.Sprint(amount)
}

// CheckText says why a text cannot be a value, a group or a column's name, if it cannot. The error completes a sentence
// about the text.
func CheckText(text string) error {
	switch {
	case text == "":
		return errors.New("is empty")
	case len(text) > MaxText:
		return fmt.Errorf("is longer than %d bytes", MaxText)
	case !utf8.ValidString(text):
		return errors.New("is not UTF-8 text")
	case strings.ContainsFunc(text, unicode.IsControl):
		return errors.New("holds a line break or another control character")
	}
	return nil
}

// Record is a change to one row, as it is stored: a field with the value, and a field with its terms. Empty terms
// remove the row. Others are a field with the group, the expiry in milliseconds since the epoch or 0, and the amounts.
// A number is a uvarint, and a field its length and then its bytes. Redis holds records, so this cannot change.
//
// Further terms are stored as amounts, before the real ones, in a column whose name starts with a control character, as
// no limit's does. That character says which term it is, the rest of the name is its text, and the amount is its number.
type Record string

// The first characters of further terms. A reader passes over one that it does not know.
const (
	parentTerm        = "\x01"
	localStartsTerm   = "\x02" // in seconds since the epoch, as the next
	instantStartsTerm = "\x03"
	movedTerm         = "\x04" // in milliseconds
	pastTerms         = " "
)

// Record returns the record that sets the row.
func (r Row) Record() Record {
	var expires uint64
	if !r.Expires.IsZero() {
		expires = uint64(max(r.Expires.UnixMilli(), 1))
	}
	terms := binary.AppendUvarint(appendField(make([]byte, 0, 64), strings.ToLower(r.Group)), expires)
	if r.Parent != "" {
		terms = binary.AppendUvarint(appendField(terms, parentTerm+r.Parent), 0)
	}
	terms = r.appendStarts(terms)
	b := binary.AppendUvarint(appendField(make([]byte, 0, 128), r.Value), uint64(len(terms)+len(r.amounts)))
	return Record(append(append(b, terms...), r.amounts...))
}

// Removal returns the record that removes a value's row.
func Removal(value string) Record { return Record(appendField(appendField(nil, value), "")) }

func (r Record) value() string {
	value, _ := cutField(string(r))
	return value
}

func (r Record) removes() bool {
	_, terms := cutField(string(r))
	return terms == "\x00"
}

// whole reports whether the record's second field is as long as it says.
func (r Record) whole() bool {
	_, terms := cutField(string(r))
	length, rest := cutNumber(terms)
	return terms != "" && length == uint64(len(rest))
}

func (r Record) row() (row Row) {
	value, rest := cutField(string(r))
	terms, _ := cutField(rest)
	group, rest := cutField(terms)
	expires, amounts := cutNumber(rest)
	row = Row{Value: value, Group: group, amounts: amounts}
	if expires != 0 {
		row.Expires = time.UnixMilli(int64(expires)).UTC()
	}
	for row.amounts != "" {
		term, tail := cutField(row.amounts)
		if term >= pastTerms {
			break
		}
		var number uint64
		number, row.amounts = cutNumber(tail)
		switch {
		case strings.HasPrefix(term, parentTerm):
			row.Parent = term[len(parentTerm):]
		case term == localStartsTerm, term == instantStartsTerm:
			row.Starts = Starts{time.Unix(int64(number), 0).UTC(), term == instantStartsTerm}
		case term == movedTerm:
			row.Moved = time.UnixMilli(int64(number)).UTC()
		}
	}
	return row
}

func cutRecord(s string) (r Record, rest string) {
	_, terms := cutField(s)
	_, rest = cutField(terms)
	return Record(s[:len(s)-len(rest)]), rest
}

func appendField(b []byte, field string) []byte {
	return append(binary.AppendUvarint(b, uint64(len(field))), field...)
}

// cutField, like cutNumber, takes what there is of a text that ends too soon.
func cutField(s string) (field, rest string) {
	length, rest := cutNumber(s)
	length = min(length, uint64(len(rest)))
	return rest[:length], rest[length:]
}

func cutNumber(s string) (n uint64, rest string) {
	for i := range len(s) {
		if n |= uint64(s[i]&0x7f) << (7 * i); s[i] < 0x80 {
			return n, s[i+1:]
		}
	}
	return n, ""
}
