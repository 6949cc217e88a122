package tablefile_test

import (
	"io"
	"runtime/debug"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/config/configtest"
	"envoy-rls/internal/config/tablefile"
	"envoy-rls/internal/config/yamlfile"
	"envoy-rls/internal/limits/table"
)

const blocklist = `
domain: d
descriptors:
  - {key: remote_address, table: t, rate_limit: {requests_per_unit: 0, unit: second}}
`

func readAs(t *testing.T, rulesText, text string, format tablefile.Format) (*table.Table, yamlfile.Problems) {
	set := configtest.Rules(t, "rules.yaml", strings.ReplaceAll(rulesText, "customers", "t"))
	sheet := tablefile.Read("f", strings.NewReader(text), format.For(set, "t"))
	return sheet.Table, sheet.Check(set, "t")
}

func values(t *table.Table) (all []string) {
	for row := range t.Sorted {
		all = append(all, row.Value)
	}
	return all
}

func TestAPublishedListSyncsAsItIs(t *testing.T) {
	for name, text := range map[string]string{
		"bare":           "192.0.2.0/25\n198.51.100.9\n2001:db8::/32",
		"references":     "; A \"list\", of today\n192.0.2.0/25 ; R1\n198.51.100.9/32;R2\n2001:DB8::/32 ; R3\n",
		"comments":       "#\n# value\n\n192.0.2.0/25# why\n  198.51.100.9\n// more\n2001:db8::/32\n",
		"scores":         "\ufeff192.0.2.0/25\t9\r\n198.51.100.9\t3\r\n2001:db8::/32\t1\r\n",
		"commas, and CR": "\"192.0.2.0/25\",spam\r198.51.100.9,2030-01-01\r2001:db8::/32,\r",
		"repeats":        "192.0.2.0/25\n198.51.100.9\n192.0.2.0/25\n2001:db8::/32\n::ffff:198.51.100.9\n",
	} {
		rows, problems := readAs(t, blocklist, text, tablefile.Format{List: true})
		if assert.Empty(t, problems, name) {
			assert.Equal(t, []string{"192.0.2.0/25", "198.51.100.9", "2001:db8::/32"}, values(rows), name)
		}
		for _, text := range []string{text, "value\n" + text} {
			if rows, problems := readAs(t, blocklist, text, tablefile.Format{}); len(problems.Errors()) == 0 {
				assert.Len(t, values(rows), 3, name)
			} else if name != "repeats" {
				assert.Contains(t, problems.Errors().String(), "--list", name)
			}
		}
	}
}

func TestAListThatWouldBlockTooLittleIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"":                              "the file is empty",
		"192.0.2.1\n<html>":             `f:2: error: "<html>" is no address or range`,
		"192.0.2.1:8080":                "could never match",
		"192.000.002.001":               "could never match",
		"192.0.2.1-192.0.2.9":           "could never match",
		"192.0.2.1 - 192.0.2.9":         "is a range from one address to another",
		"#\n192.0.2.0\t192.0.2.255\t24": `f:2: error: "192.0.2.0\t192.0.2.255\t24" is a range`,
		"\x1f\x8b\x08":                  "gzip",
	} {
		_, problems := readAs(t, blocklist, text, tablefile.Format{List: true})
		assert.Contains(t, problems.Errors().String(), want, "%q", text)
	}
}

func TestOnlyATableOfAddressesMustHoldAddresses(t *testing.T) {
	for rulesText, refused := range map[string]bool{
		blocklist: true,
		strings.Replace(blocklist, "remote_address", "masked_remote_address", 1):               true,
		"domain: d\nlimits: [{name: blocked, when: {address: {table: t}}, rate: 0/second}]":    true,
		"domain: d\nlimits: [{name: blocked, when: {host: {table: t}}, rate: 0/second}]":       false,
		blocklist + "  - {key: user, table: t, rate_limit: {requests_per_unit: 0, unit: day}}": false,
	} {
		_, problems := readAs(t, rulesText, "value\n192.0.2.1\nsha256:"+strings.Repeat("0", 64)+"\nmallory", tablefile.Format{})
		assert.Equal(t, refused, strings.Contains(problems.Errors().String(), `f:4: error: "mallory" is no address`), rulesText)
		assert.Equal(t, refused, tablefile.CheckValue(configtest.Rules(t, "r", rulesText), "t", "mallory") != nil, rulesText)
	}
}

func withColumns(t *testing.T, columns ...string) (format tablefile.Format) {
	for _, column := range columns {
		require.NoError(t, format.AddColumn(column))
	}
	return format
}

func TestColumnsAreTakenFromOtherHeadings(t *testing.T) {
	const export = "Billing\nAccount No;Note;Value;Tier;Invoices;Note;Month;Daily\nc1;\"a\nb\";12,50;Pro;7;;900;\nc2;;3;team;2;;;40\n"
	rows, problems := readAs(t, rules, export, withColumns(t, "value=account no", "Group=TIER", "day=Daily"))
	assert.Empty(t, problems)
	assert.Equal(t, []string{"c1: group pro, month 900", "c2: group team, day 40"}, listed(rows))

	_, problems = readAs(t, rules, export, withColumns(t, "value=Account No", "group=Plan"))
	assert.Contains(t, problems.String(), `f:2: error: no column has the heading "plan" that --column gives for group`)
	_, problems = readAs(t, rules, "id,group,expire\nc1,pro,2030-01-01", withColumns(t, "value=id"))
	assert.Equal(t, `f:1: warning: the column "expire" is not read; if it is expires, say so with --column`, problems.String())
	_, problems = readAs(t, rules, "id,plan\nc1,pro", tablefile.Format{})
	assert.Contains(t, problems.String(), "--column value=HEADING")

	format := withColumns(t, "value=id")
	for _, wrong := range []string{"id", "=id", "value=key", "group=ID"} {
		assert.Error(t, format.AddColumn(wrong), wrong)
	}
}

func TestADateThatCanBeReadOneWayIsRead(t *testing.T) {
	for want, texts := range map[string][]string{
		"2037-06-30T00:00:00Z": {
			"30/06/2037", "6/30/2037", "30-06-2037", "6/30/37", "30.06.37", "30-JUN-37", "2037.06.30", "20370630", "Jun 30, 2037",
			"6/30/2037 12:00:00 AM", "30/06/2037 0:00", "2037-06-30T02:00:00+02:00", "2037-06-29 19:00:00.000-05", "2129932800", "2129932800000",
		},
		"2037-07-07T15:04:00Z": {"07/07/2037 15:04", "7/7/2037, 3:04\u202fpm", "7 July 2037 15:04:00 GMT"},
	} {
		for _, text := range texts {
			rows, problems := read(t, "value,group,expires\na,pro,\""+text+`"`)
			if assert.Empty(t, problems, text) {
				assert.Equal(t, []string{"a: group pro, expires " + want}, listed(rows), text)
			}
		}
	}
}

func TestAnAmountPastItsAlgorithmsBoundIsAWarning(t *testing.T) {
	const places = "domain: d\ndescriptors: [{key: k, table: t, rate_limit: {name: jobs, algorithm: concurrency, max: 1}}]"
	_, problems := readAs(t, places, "value,jobs\na,50000\nb,60000\nc,unlimited", tablefile.Format{})
	assert.Equal(t, `f:3: warning: concurrency counts at most 50000, so that is what a greater amount for "jobs" gives`, problems.String())
}

// endless is a text that has no end, and counts what is read of it.
type endless struct {
	next func() string
	read int
}

func (e *endless) Read(p []byte) (int, error) {
	n := copy(p, e.next())
	e.read += n
	return n, nil
}

func TestARowWithoutAnEndIsRefusedEarly(t *testing.T) {
	for _, c := range []struct {
		start, repeated string
		list            bool
	}{{"", ",", false}, {"value\n", ",", false}, {"value\n\"", "a\n", false}, {"", "x", true}} {
		rest := &endless{next: func() string { return strings.Repeat(c.repeated, 100) }}
		sheet := tablefile.Read("f", io.MultiReader(strings.NewReader(c.start), rest), tablefile.Format{List: c.list})
		assert.Contains(t, sheet.Check(nil, "t").String(), "longer than 256 KiB", c)
		assert.Less(t, rest.read, 1<<20, c)
	}
}

func TestATableThatDoesNotFitInMemoryIsRefused(t *testing.T) {
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(64 << 20))
	n := 0
	rows := &endless{next: func() string { n++; return strconv.Itoa(n) + strings.Repeat("x", 500) + "\n" }}
	sheet := tablefile.Read("f", rows, tablefile.Format{List: true})
	require.Nil(t, sheet.Table)
	assert.Contains(t, sheet.Check(nil, "t").String(), "not enough memory")
	assert.Less(t, rows.read, 64<<20)
}
