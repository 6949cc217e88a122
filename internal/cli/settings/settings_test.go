package settings

import (
	"io"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap/zapcore"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/server"
)

// resolve takes flags, and variables as NAME=value. Of two variables with one name the later counts.
func resolve(given ...string) (*Settings, error) {
	var args []string
	env := map[string]string{}
	for _, text := range given {
		if name, value, _ := strings.Cut(text, "="); strings.HasPrefix(text, "--") {
			args = append(args, text)
		} else {
			env[name] = value
		}
	}
	flags := pflag.NewFlagSet("serve", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	s := New(flags)
	if err := flags.Parse(args); err != nil {
		return nil, err
	}
	return s, s.Resolve(func(name string) string { return env[name] })
}

func must(t *testing.T, given ...string) *Settings {
	t.Helper()
	s, err := resolve(given...)
	require.NoError(t, err, given)
	return s
}

func allSettings() []setting { return slices.Collect(New(new(pflag.FlagSet)).rows) }

func TestEachVariableOfTheReferenceIsListedOnce(t *testing.T) {
	listed := map[string]int{}
	for _, row := range allSettings() {
		for _, name := range row.variables() {
			listed[name]++
		}
	}
	for _, group := range withoutEffect {
		for _, name := range group.variables {
			listed[name]++
		}
	}
	text, err := os.ReadFile("testdata/reference-variables.txt")
	require.NoError(t, err)
	_, names, _ := strings.Cut(string(text), "\n")
	for _, name := range slices.Concat(strings.Fields(names), slices.Collect(maps.Keys(listed))) {
		assert.Equal(t, 1, listed[name], name)
	}
}

func TestDefaultsAreValid(t *testing.T) {
	for _, row := range allSettings() {
		if row.value.preset != "" {
			assert.NoError(t, row.value.parse(row.value.preset), row.name())
		}
	}
}

// outcome is what the rest of the program gets to see.
func outcome(s *Settings) Settings {
	seen := *s
	seen.raw, seen.table, seen.sources, seen.Warnings, seen.Telemetry.Options.Stats.Getenv = raw{}, nil, nil, nil, nil
	return seen
}

// unusual returns a valid value that is not the setting's default.
func unusual(row setting) string {
	special := map[string]string{
		"--algorithm": "token_bucket", "--charge": "allowed", "--failure-mode": "open", "--headers": "draft-11", "--body": "problem",
		"--log-level": "error", "--log-format": "json", "--redis": "other:1", "--http-json": "false", "USE_STATSD": "false",
		"CONFIG_TYPE": "GRPC_XDS_SOTW", "REDIS_TYPE": "cluster", "REDIS_SOCKET_TYPE": "tcp", "CONFIG_GRPC_XDS_NODE_METADATA": "a=b",
		"--table": "customers=/other", "--list": "customers", "--column": "value=ID", "--webhook": "http://other",
	}
	byKind := map[string]string{boolKind: "true", "DURATION": "7s", "N": "7", "X": "0.7", "ADDR": "other:7", "PAIRS": "a:b", "PATH": "/other"}
	switch value := special[row.name()]; {
	case value != "":
		return value
	case row.value.preset == "true":
		return "false"
	case byKind[row.value.kind] != "":
		return byKind[row.value.kind]
	default:
		return "other"
	}
}

func TestEverySettingChangesSomething(t *testing.T) {
	for _, row := range allSettings() {
		if row.variable == "BACKEND_TYPE" {
			continue // It has one valid value.
		}
		base := []string{"REDIS_URL=redis", "LIMIT_RESPONSE_HEADERS_ENABLED=true"}
		switch {
		case row.variable == "LIMIT_RESPONSE_HEADERS_ENABLED":
			base = nil
		case strings.HasPrefix(row.variable, "LIMIT_REQUEST_") && row.value.kind != boolKind:
			base = append(base, "LIMIT_REQUEST_HEADERS_ENABLED=true")
		case strings.Contains(row.flag, "aws-iam"):
			base = append(base, "REDIS_AWS_IAM_CACHE_NAME=cache", "REDIS_AWS_IAM_USER_ID=user")
			if row.variable != "REDIS_AWS_IAM_AUTH" {
				base = append(base, "REDIS_AWS_IAM_AUTH=true")
			}
		case row.flag == "list", row.flag == "column":
			base = append(base, "--table=customers=/file")
		case strings.Contains(row.variable, "XDS"):
			base = append(base, "CONFIG_TYPE=GRPC_XDS_SOTW")
		}
		ways := row.variables()
		if row.flag != "" {
			ways = append(ways, row.name())
		}
		for _, way := range ways {
			changed := must(t, append(base, way+"="+unusual(row))...)
			assert.False(t, reflect.DeepEqual(outcome(must(t, base...)), outcome(changed)), way)
		}
	}
}

func TestVariablesWithoutEffectAreNamedOnce(t *testing.T) {
	assert.Empty(t, must(t).Warnings)
	for _, group := range withoutEffect {
		for _, name := range group.variables {
			s := must(t, name+"=1")
			assert.Equal(t, []string{name + " has no effect: " + group.reason}, s.Warnings)
			assert.Equal(t, outcome(must(t)), outcome(s), name)
		}
	}
}

func TestSettingsThatOthersOverruleAreNamed(t *testing.T) {
	for given, want := range map[string]string{
		"--config=rules RUNTIME_ROOT=/data":                            "RUNTIME_ROOT has no effect: --config is given",
		"RLS_GRPC_ADDR=:1 GRPC_PORT=2":                                 "GRPC_PORT has no effect: RLS_GRPC_ADDR is given",
		"--redis=redis://a REDIS_TYPE=cluster":                         "REDIS_TYPE has no effect: --redis is given",
		"--charge=always STOP_CACHE_KEY_INCREMENT_WHEN_OVERLIMIT=true": "STOP_CACHE_KEY_INCREMENT_WHEN_OVERLIMIT has no effect: --charge is given",
		"GRPC_CLIENT_TLS_CACERT=ca":                                    "GRPC_CLIENT_TLS_CACERT has no effect: GRPC_SERVER_USE_TLS is not true",
		"GRPC_SERVER_USE_TLS=true GRPC_CLIENT_TLS_SAN=envoy":           "GRPC_CLIENT_TLS_SAN has no effect: without GRPC_CLIENT_TLS_CACERT",
		"REDIS_TLS_CACERT=ca":                                          "REDIS_TLS_CACERT has no effect: REDIS_TLS is not true",
		"CONFIG_TYPE=GRPC_XDS_SOTW CONFIG_GRPC_XDS_SERVER_TLS_SAN=a":   "CONFIG_GRPC_XDS_SERVER_TLS_SAN has no effect",
		"--config=rules REDIS_AUTH=word":                               "REDIS_AUTH has no effect: neither --redis nor REDIS_URL is given",
		"LOG_FORMAT=logfmt":                                            "LOG_FORMAT has no effect",
	} {
		warnings := must(t, strings.Fields(given)...).Warnings
		require.Len(t, warnings, 1, given)
		assert.Contains(t, warnings[0], want)
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for given, want := range map[string]string{
		"BACKEND_TYPE=memcache":                    "only in Redis",
		"GRPC_PORT=tcp://10.0.0.1:8081":            `GRPC_PORT: want a whole number from 0 to 65535, not "tcp://10.0.0.1:8081"`,
		"SHADOW_MODE=maybe":                        "SHADOW_MODE: want true or false",
		"--drain=5":                                "want a duration such as 250ms or 5s",
		"--drain=-1s":                              "want a duration",
		"--grpc-addr=8081":                         "want host:port",
		"--failure-mode=fail":                      "open, closed, local, error",
		"NEAR_LIMIT_RATIO=NaN":                     "NEAR_LIMIT_RATIO: want a number",
		"LIMIT_LIMIT_HEADER=a:b":                   "want a header name",
		"--config=":                                "--config is empty",
		"--config=rules CONFIG_TYPE=GRPC_XDS_SOTW": "both say where rules come from",
		"--config=rules --adopt-counters":          "--adopt-counters needs --redis",
		"REDIS_TYPE=ring":                          "REDIS_TYPE",
		"PORT=x LOG_LEVEL=y":                       "not \"x\"\nLOG_LEVEL",
	} {
		_, err := resolve(strings.Fields(given)...)
		assert.ErrorContains(t, err, want, given)
	}
}

func TestNoMessageRepeatsASecret(t *testing.T) {
	const secret = "s3cret"
	for _, given := range []string{
		"REDIS_URL=redis://:s3cret/x@host", "--redis=http://u:s3cret@host", "RLS_REDIS=redis://host?password=s3cret",
		"REDIS_TYPE=sentinel REDIS_URL=redis://:s3cret@host,b", "CONFIG_GRPC_XDS_CLIENT_ADDITIONAL_HEADERS=s3cret",
		"REDIS_PERSECOND_AUTH=s3cret", "REDIS_PERSECOND_URL=redis://:s3cret@host", "--config=rules --redis-auth=s3cret",
	} {
		s, err := resolve(strings.Fields(given)...)
		said := strings.Join(s.Warnings, "\n")
		if err != nil {
			said += err.Error()
		}
		assert.NotEmpty(t, said, given)
		assert.NotContains(t, said, secret)
	}

	flags := new(pflag.FlagSet)
	New(flags)
	require.NoError(t, flags.Parse([]string{"--admin-token", secret, "--redis-auth", secret}))
	assert.NotContains(t, flags.FlagUsages(), secret)
	assert.NotContains(t, flags.FlagUsages(), "](", "nor the manual's links")
	assert.Contains(t, flags.FlagUsages(), "Takes a table from a CSV file")
}

func TestAFlagBeatsItsVariableWhichBeatsTheReferences(t *testing.T) {
	given := []string{"REDIS_TIMEOUT=1s", "RLS_REDIS_TIMEOUT=2s", "--redis-timeout=3s"}
	for n := 1; n <= len(given); n++ {
		assert.Equal(t, time.Duration(n)*time.Second, must(t, given[:n]...).Redis.Options.Timeout)
	}
	assert.Equal(t, 250*time.Millisecond, must(t, "REDIS_TIMEOUT=0").Redis.Options.Timeout)
	assert.Equal(t, ":8080", must(t, "PORT=").HTTP.Addr)
}

func TestValuesAsPeopleWriteThem(t *testing.T) {
	s := must(t, "SHADOW_MODE=True", "QUOTA_MODE=1", "PORT= 80\r", "LOG_LEVEL=WARNING", "LOG_FORMAT=JSON", "HOST=[::1]", "GRPC_HOST=::",
		"REDIS_TYPE=CLUSTER", "REDIS_URL=a:1, b:2", "RLS_ALGORITHM=Token_Bucket", "STOP_CACHE_KEY_INCREMENT_WHEN_OVERLIMIT=TRUE")
	assert.Equal(t, server.Answers{Shadow: true, Quota: true, Replicas: 1, MaxHeld: 512, MemoryCounters: 150_000}, s.Answers)
	assert.Equal(t, Log{Level: zapcore.WarnLevel, JSON: true}, s.Log)
	assert.Equal(t, []string{"[::1]:80", "[::]:8081"}, []string{s.HTTP.Addr, s.GRPC.Addr})
	assert.Equal(t, "redis+cluster://a:1,b:2", s.Redis.Options.Target.String())
	assert.Equal(t, "token_bucket", s.Rules.Options.Defaults.Algorithm.String())
	assert.Equal(t, limits.ChargeAllowed, s.Rules.Options.Defaults.Charge)
}

func TestDefaultsFollowTheWayOfStarting(t *testing.T) {
	own := must(t, "--config=rules")
	assert.False(t, own.Redis.On)
	assert.False(t, own.Telemetry.Options.Stats.StatsD)
	assert.Equal(t, "127.0.0.1:6070", own.Admin.Addr)
	assert.True(t, own.Rules.Options.IgnoreDotFiles)

	dropIn := must(t, "RUNTIME_ROOT=/data", "RUNTIME_SUBDIRECTORY=ratelimit")
	assert.True(t, dropIn.Redis.On, "it never falls back to memory")
	assert.Equal(t, "unix://"+inheritedRedis, dropIn.Redis.Options.Target.String())
	assert.True(t, dropIn.Telemetry.Options.Stats.StatsD)
	assert.Equal(t, ":6070", dropIn.Admin.Addr)
	assert.Equal(t, []string{"/data/ratelimit", "config"}, []string{dropIn.Rules.Path, dropIn.Rules.Options.Prefix})
}

func TestJSONIsNoWayAroundClientCertificates(t *testing.T) {
	for given, want := range map[string]bool{
		"--tls-cert=c":       true,
		"--tls-client-ca=ca": false,
		"GRPC_SERVER_USE_TLS=true GRPC_CLIENT_TLS_CACERT=c": false,
		"--tls-client-ca=ca --http-json":                    true,
	} {
		s := must(t, strings.Fields(given)...)
		assert.True(t, s.GRPC.TLS.On, given)
		assert.Equal(t, want, s.HTTP.JSON, given)
	}
}
