package settings

import (
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/config/tablefile"
)

func tableFormats(t *testing.T, args ...string) (map[string]tablefile.Format, error) {
	flags := new(pflag.FlagSet)
	resolve := ForRules(flags)
	require.NoError(t, flags.Parse(args))
	options, err := resolve(func(string) string { return "" })
	return options.TableFormats, err
}

func TestEachTablesFileHasItsOwnFormat(t *testing.T) {
	formats, err := tableFormats(t, "--list=a", "--column=b:value=ID,b:month=Quota, monthly", "--table=a=x,b=y,c=z")
	require.NoError(t, err)
	assert.Equal(t, map[string]tablefile.Format{"a": {List: true}, "b": {Columns: map[string]string{"value": "id", "month": "quota, monthly"}}}, formats)

	formats, err = tableFormats(t, "--table=a=x", "--column=value=crm:id")
	require.NoError(t, err)
	assert.Equal(t, map[string]tablefile.Format{"a": {Columns: map[string]string{"value": "crm:id"}}}, formats)

	for want, args := range map[string][]string{
		"say which --table":         {"--table=a=x,b=y", "--column=value=ID"},
		"add --table b=FILE":        {"--table=a=x", "--list=b"},
		"either --list or --column": {"--table=a=x", "--list=a", "--column=value=ID"},
	} {
		_, err := tableFormats(t, args...)
		assert.ErrorContains(t, err, want)
	}
}
