package tablefile_test

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"envoy-rls/internal/config/configtest"
	"envoy-rls/internal/config/tablefile"
	"envoy-rls/internal/config/yamlfile"
	"envoy-rls/internal/limits/table"
)

const rules = `
domain: d
descriptors:
  - {key: customer, table: customers, group: pro, rate_limit: {name: month, requests_per_unit: 10, unit: month}}
  - {key: customer, table: customers, group: team, rate_limit: {name: day, requests_per_unit: 10, unit: day}}
`

func read(t *testing.T, csv string) (*table.Table, yamlfile.Problems) {
	sheet := tablefile.Read("c.csv", strings.NewReader(csv), tablefile.Format{})
	return sheet.Table, sheet.Check(configtest.Rules(t, "rules.yaml", rules), "customers")
}

func listed(t *table.Table) (rows []string) {
	for row := range t.Sorted {
		rows = append(rows, row.Value+": "+row.Terms())
	}
	return rows
}

func TestFilesAsPeopleSaveThemGiveTheSameTable(t *testing.T) {
	const clean = "value,group,month,expires\nacme,pro,,\nglobex,pro,5000000,2027-06-30\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(clean, ",", "\t"))
	require.NoError(t, err)
	for name, csv := range map[string]string{
		"clean":                    clean,
		"a BOM and CRLF":           "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"a BOM before a quote":     "\ufeff" + `"value"` + strings.TrimPrefix(clean, "value"),
		"semicolons":               "value;group;month;expires\nacme;pro;;\nglobex;pro;5.000.000;30.06.2027",
		"a line for Excel":         "sep=;\n" + strings.ReplaceAll(clean, ",", ";"),
		"Excel's Unicode text":     utf16,
		"any case and order":       "Expires,GROUP,Month,Value\n,Pro,,acme\n2027-06-30 00:00:00,PRO,5000000.00,globex\n",
		"spaces":                   " value , group , month , expires\n acme , pro , , \nglobex\u00a0, pro, 5 000 000, 2027-06-30\n",
		"empty rows and cells":     "\n,,,\nvalue,group,month,expires,,\n\nacme,pro\n , ,\nglobex,pro,5000000,2027-06-30,,\n\n",
		"a space, then quotes":     strings.Replace(clean, "5000000", ` " 5,000,000 "`, 1),
		"CR line ends":             strings.ReplaceAll(clean, "\n", "\r"),
		"a title":                  "Plans for \"June\",,,\n" + clean,
		"details of the export":    "# From billing, by night\nExported:,2027-01-01\n" + clean,
		"a block above":            "Report,Plans\nRows,2\n,\n" + clean,
		"row numbers":              ",value,group,month,expires\n0,acme,pro,,\n1,globex,pro,5000000,2027-06-30\n",
		"unnamed notes":            "value,,group,month,expires,\nacme,,pro,,,call them\nglobex,x,pro,5000000,2027-06-30,\n",
		"all of a sheet's columns": strings.ReplaceAll(clean, "\n", strings.Repeat(",", 16380)+"\n"),
		"an exponent":              strings.Replace(clean, "5000000", "5.00E+06", 1),
		"pasted text":              strings.Replace(clean, "acme", "\u200bacme", 1),
		"thousands in quotes":      strings.Replace(clean, "5000000", `"5,000,000"`, 1),
	} {
		rows, problems := read(t, csv)
		if assert.Empty(t, problems, name) {
			assert.Equal(t, []string{"acme: group pro", "globex: group pro, month 5000000, expires 2027-06-30T00:00:00Z"}, listed(rows), name)
		}
	}
}

func TestAnErrorHasItsLineAndCause(t *testing.T) {
	for csv, want := range map[string]string{
		"":                     "the file is empty",
		"id,group\na,pro":      `:1: error: the first row must name the columns, and one of them "value"`,
		"value,Group,group":    `:1: error: two columns are named "group"`,
		"value\ra\rb\ra":       `:4: error: the value "a" already has a row, on line 2`,
		"value\na\n\nb\n a":    `:5: error: the value "a" already has a row, on line 2`,
		"value\n::1\n0::1/128": `:3: error: the value "::1" already has a row, on line 2`,
		"value\na\nValue":      ":3: error: value \"Value\" repeats the header",
		"value\n1.23457E+15":   "a spreadsheet has rounded",
		"value\nM\xfcller":     ":2: error: value \"M\\xfcller\" is not UTF-8",
		"value\n\"a\nb":        ":2: error: extraneous or missing",
		"value,group\n,pro":    ":2: error: the row has no value",

		"value,month\na,5,000,000":            `:2: error: cell 3, "000", is in no named column`,
		"value,month,\na,5,000":               `:2: error: cell 3, "000", is in no named column`,
		"Title\n\nvalue,month\na,\"1":         ":4: error: extraneous or missing",
		"a,pro\nvalue,group\nz,pro":           ":1: error: this looks like a row, but the header is below it",
		"value,month\na,1\nTotal,1\n,":        ":3: error: the last row looks like a sum",
		"value,group\na,#N/A":                 "the error of a spreadsheet's formula",
		"```csv\nvalue,group\na,pro\n```":     "code fence",
		"PK\x03\x04":                          "save the sheet as CSV",
		"v\x00a\x00l\x00":                     "UTF-16 without a byte order mark",
		"value,month\na,1.23E+06":             "may have been rounded",
		"value,expires\na,46000":              "a spreadsheet's count of days",
		"value,expires\na,30/06/27":           "which number is the day",
		"value,month\na,1\nb,lots":            `:3: error: month "lots" is no amount`,
		"value,month\na,-1":                   "is no amount",
		"value,month\na,1.5":                  "is no amount",
		"value,month\na,5.000":                "could be a fraction",
		"value;month\na;5,000":                "could be a fraction",
		"value,month\na,1000000000001":        "is more than 1000000000000",
		"value,expires\na,06/07/2027":         ":2: error: expires \"06/07/2027\" is no date",
		"value,expires\na,0001-01-01":         "too long ago",
		"value\n" + strings.Repeat("x", 1025): "longer than 1024 bytes",
	} {
		_, problems := read(t, csv)
		assert.Contains(t, problems.Errors().String(), want, "%.60q", csv)
	}
}

func TestASpaceOutsideQuotesIsNamedAsACause(t *testing.T) {
	for csv, line := range map[string]int{
		"value,group,month,expires\nglobex , pro , \"5,000,000\" , 2027-06-30\n": 2,
		"value\n\"a\" \n\"b\"\n":        2,
		"value\tmonth\na\t \"5,000\"\n": 2,
		"value ; \"group\" ; month\n":   1,
	} {
		rows, problems := read(t, csv)
		assert.Nil(t, rows, "%q", csv)
		assert.Regexp(t, fmt.Sprintf("^c.csv:%d: error: .*a space before or after a cell's quotes, remove it", line), problems.String())
	}
}

func TestWhatNoRuleUsesIsAWarning(t *testing.T) {
	rows, problems := read(t, "value,group,month,mnoth,company\na,pro,,1,7\nb,porr,,,Acme\nc,team,5,,\nd,,,,\n10.0.0.1/8,pro\n10.0.0.*,pro")
	assert.Equal(t, `c.csv:1: warning: no rule uses the column "mnoth" (did you mean "month"?)
c.csv:1: warning: no rule uses the column "company"; it is left out, since not all its cells are amounts (line 3)
c.csv:3: warning: no rule uses the group "porr" (did you mean "pro"?)
c.csv:4: warning: the amount for "month" has no effect: no rule for the row's group has a limit of that name
c.csv:5: warning: no rule takes a row without a group
c.csv:6: warning: 10.0.0.1/8 means all of 10.0.0.0/8
c.csv:7: warning: "10.0.0.*" is no address or range such as 10.0.0.0/8, so it is compared as text`, problems.String())
	assert.Contains(t, listed(rows), "a: group pro, mnoth 1")

	other := tablefile.Read("c.csv", strings.NewReader("value\na"), tablefile.Format{}).Check(configtest.Rules(t, "rules.yaml", rules), "customer")
	assert.Contains(t, other.String(), `no rule uses the table "customer" (did you mean "customers"?)`)
}

func TestARedactedProblemHasItsLineAndCauseButNoCell(t *testing.T) {
	for csv, want := range map[string]string{
		"k777,pro":                          `:1: error: the first row must name the columns, and one of them "value"; it has (hidden)`,
		"k777,k777":                         ":1: error: two columns are named (hidden)",
		"k777\nvalue\na":                    ":1: warning: (hidden) is taken for a title",
		"k777,value\n1,a":                   ":1: warning: no rule uses the column (hidden)",
		"k777,value\nk777,a":                ":1: warning: no rule uses the column (hidden); it is left out",
		"value,mnoth\na,1":                  `:1: warning: no rule uses the column (hidden) (did you mean "month"?)`,
		"value\nk777\nk777":                 ":3: error: the value (hidden) already has a row, on line 2",
		"value\n7.777E+15":                  ":2: error: value (hidden) is a number that a spreadsheet has rounded",
		"value\na,k777":                     ":2: error: cell 2, (hidden), is in no named column; a cell that holds a ',' must",
		"value\n10.0.0.777":                 ":2: warning: (hidden) is no address or range",
		"value\n777::1/64":                  ":2: warning: the value means all of a range",
		"value,group\na,k777":               ":2: warning: no rule uses the group (hidden)",
		"value,group\na,k777\x01":           ":2: error: group (hidden) holds a line break",
		"value,expires\na,k777":             ":2: error: expires (hidden) is no date",
		"value,month\na,k777":               ":2: error: month (hidden) is no amount",
		"value,month\na,7.777":              ":2: error: month (hidden) could be a fraction",
		"value,group,month\nk777,team,7777": `:2: warning: the amount for "month" has no effect`,
	} {
		_, problems := read(t, csv)
		assert.Contains(t, problems.Redacted().String(), want, "%q", csv)
		assert.NotContains(t, problems.Redacted().String(), "777", "%q", csv)
		assert.NotContains(t, problems.String(), "(hidden)", "%q", csv)
	}
}

func TestTheEndOfALongListSaysSoWhenRedacted(t *testing.T) {
	csv := "value\n"
	for i := range 250 {
		csv += fmt.Sprintf("10.0.%d.1/24\n", i)
	}
	_, problems := read(t, csv)
	assert.Contains(t, problems.Redacted().String(), "only the first 200 warnings are listed")
}

func TestAFileThatBreaksOffIsNoTable(t *testing.T) {
	sheet := tablefile.Read("c.csv", io.MultiReader(strings.NewReader("value\na\n"), iotest.ErrReader(errors.New("connection reset"))), tablefile.Format{})
	assert.Nil(t, sheet.Table)
}

func FuzzRead(f *testing.F) {
	f.Add("value;group;month;expires\n\"a\";pro;5.000,00;2027-06-30\n::1/3;;x")
	f.Fuzz(func(t *testing.T, csv string) {
		if rows, problems := read(t, csv); rows == nil {
			require.NotEmpty(t, problems.Errors())
		}
	})
}
