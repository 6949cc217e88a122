package replay

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/valyala/fastjson"

	"envoy-rls/internal/config/configtest"
)

func eachLine(log string, wrap func(line string) string) (wrapped string) {
	for line := range strings.Lines(log) {
		wrapped += wrap(line)
	}
	return wrapped
}

func docker(stream, text string) string {
	quoted, _ := json.Marshal(text)
	return fmt.Sprintf(`{"log":%s,"stream":%q,"time":"2024-01-31T23:00:00Z"}`+"\n", quoted, stream)
}

func TestALogMeansTheSameHoweverItIsWrapped(t *testing.T) {
	const at = "2024-01-31T23:00:00.123456789Z "
	asJSON := options(t, perUser(twoAMinute), "user={u}")
	asText := asJSON
	asText.Format.Time, asText.Format.Text = "start_time", textFormat(t, "%START_TIME% %REQ(U)%")
	for log, o := range map[string]Options{
		lines("a", 0, 1, 2): asJSON, "2024-01-31T23:00:00.000Z a\n2024-01-31T23:00:01.000Z a\n2024-01-31T23:00:02.000Z a\n": asText,
	} {
		want := run(t, o, log)
		require.EqualValues(t, 1, want.Refused)
		for name, wrap := range map[string]func(string) string{
			"CRI":    func(l string) string { return "2024-01-31T23:00:00.5+00:00 stdout F " + l },
			"Docker": func(l string) string { return docker("stdout", l) },
			"CRI in parts": func(l string) string {
				return at + "stdout P " + l[:9] + "\n" + at + "stderr F \n" + at + "stdout F " + l[9:]
			},
			"Docker in parts": func(l string) string {
				return docker("stdout", l[:9]) + docker("stderr", "\n") + docker("stdout", l[9:])
			},
			"a prefix":              func(l string) string { return "[pod/a/proxy] " + l },
			"a prefix and its time": func(l string) string { return "[pod/a/proxy] " + at + l },
		} {
			assert.Equal(t, want, run(t, o, eachLine(log, wrap)), name)
		}
		assert.Equal(t, want, run(t, o, eachLine(strings.TrimSpace(log), func(l string) string { return docker("stdout", l) })), "cut off")
	}
}

func TestPodsThatKubectlPrintsInTurnAreMerged(t *testing.T) {
	o, a, b := options(t, perUser(twoAMinute), "user={u}"), lines("x", 0, 1, 600, 601, 602), lines("x", 2, 603)
	prefixed := func(pod, log string) string {
		return eachLine(log, func(l string) string { return "[pod/" + pod + "/proxy] " + l })
	}
	assert.Equal(t, run(t, o, a, b), run(t, o, prefixed("a", a)+prefixed("b", b)))
}

func textFormat(t *testing.T, text string) *TextFormat {
	f, err := ParseTextFormat(text)
	require.NoError(t, err)
	return f
}

const (
	istioRequest = `[2024-01-31T23:00:00.250Z] "POST /a?b=c HTTP/2" 0 DC downstream_remote_disconnect - "delayed connect error: 111" 7 0 31 - ` +
		`"10.0.0.1, 10.0.0.2" "odd" "agent" "id-1" "shop.test:8443" "-" outbound|80||shop 10.1.0.1:5 10.1.0.2:8080 [2001:db8::1]:4000 - -`
	istioConnection = `[2024-01-31T23:00:00.500Z] "- - -" 0 - - - "-" 90 80 950 - "-" "-" "-" "-" "10.1.0.9:5432" inbound|5432|| 127.0.0.6:7 ` +
		`10.1.0.9:5432 10.0.0.3:4001 db.test -`
)

func TestFieldsOfATextLog(t *testing.T) {
	for _, c := range []struct {
		format, line string
		want         map[string]string
	}{
		{"istio", istioRequest, map[string]string{
			"method": "POST", "path": "/a?b=c", "response_code": "0", "duration": "31", "x_forwarded_for": "10.0.0.1, 10.0.0.2",
			"user_agent": `odd" "agent`, "request_id": "id-1", "authority": "shop.test:8443", "downstream_remote_address": "[2001:db8::1]:4000",
		}},
		{`%REQ(X-Api-Key):8%\t100%% %DYNAMIC_METADATA(jwt:claims:sub)%|%RESP(X-Api-Key)%\n`, "k 1\t100% u|v", map[string]string{
			"x_api_key": "k 1", "sub": "u", "x_api_key_2": "v",
		}},
		{`%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT% [%START_TIME(%d/%b/%Y:%H:%M:%S %z)%]`, "::1 [01/Feb/2024:00:00:00 +0100]", map[string]string{
			"downstream_remote_address": "::1", "start_time": "2024-02-01T00:00:00+01:00",
		}},
	} {
		line := textFormat(t, c.format).read([]byte(c.line), new(fastjson.Arena))
		require.NotNil(t, line, c.format)
		for name, want := range c.want {
			assert.Equal(t, want, string(line.GetStringBytes(name)), name)
		}
	}
}

func TestTimesInAFormatOfTheirOwn(t *testing.T) {
	for format, text := range map[string]string{
		"%s.%3f": "1706742000.250", "%s%6f": "1706742000250000", "%Y/%m/%d %T.%3f": "2024/01/31 23:00:00.250",
		"%FT%T.%9fZ": "2024-01-31T23:00:00.250000000Z", "%Y-%m-%dT%H:%M:%E3S%Ez": "2024-01-31T23:00:00.250+00:00",
	} {
		o := options(t, perUser(twoAMinute), "user={u}")
		o.Format.Time, o.Format.Text = "start_time", textFormat(t, "%START_TIME("+format+")% %REQ(U)%")
		assert.Equal(t, start.Add(250*time.Millisecond), run(t, o, text+" a").From, format)
	}
}

func TestAWrongFormatIsNamed(t *testing.T) {
	for format, want := range map[string]string{
		"nginx": "want json, envoy, istio or", "%REQ(A)%%REQ(B)%": "nothing parts it", "%START_TIME(%U)%": "with %U cannot", `%REQ(A)%\n%REQ(B)%`: "several lines",
	} {
		_, err := ParseTextFormat(format)
		assert.ErrorContains(t, err, want)
	}
	for _, format := range []string{"json", "envoy"} {
		o := options(t, perUser(twoAMinute), "user={path}")
		o.Format.Text = textFormat(t, format)
		_, err := try(t, o, `{"level": "info"}`+"\n"+istioRequest)
		assert.ErrorContains(t, err, "give --log-format istio")
	}
}

func TestAddressesAreThoseThatEnvoySends(t *testing.T) {
	const log = `{"t": 1, "v4": "10.1.2.3:80", "v6": "[2001:db8::1]:80", "list": "1.1.1.1, 10.1.2.3", "range": "2001:db8::/32"}`
	const none = "rate_limit: {requests_per_unit: 0, unit: second}"
	for template, want := range map[string]string{
		"remote_address={list}": "10.1.2.3", "masked_remote_address={v4}": "10.1.2.3/32", "masked_remote_address={list}/16": "10.1.0.0/16",
		"masked_remote_address={v6}/24": "2001:db8::1/128", "masked_remote_address={v6}/24/64": "2001:db8::/64", "masked_remote_address={range}": "2001:db8::/32",
	} {
		got := run(t, options(t, "{key: remote_address, "+none+"}, {key: masked_remote_address, "+none+"}", template), log)
		_, value, _ := strings.Cut(got.Limits[0].MostRefused[0].Client, "=")
		assert.Equal(t, want, value, template)
	}
	_, err := ParseTemplate("masked_remote_address={a}/64")
	assert.ErrorContains(t, err, "IPv4 and then of IPv6")

	for _, templates := range [][]string{nil, {"address={x_forwarded_for}"}} {
		o := options(t, "", templates...)
		o.Rules.Rules = configtest.Rules(t, "r", "domain: d\nlimits: [{name: n, per: address, rate: 1/minute}]")
		got := run(t, o, `{"t": 1, "x_forwarded_for": "1.1.1.1,10.0.0.1"}`+"\n"+`{"t": 2, "x_forwarded_for": "10.0.0.1"}`)
		assert.Equal(t, map[string]int64{"address=10.0.0.1": 1}, refusalsOf(got.Limits[0]))
	}
}

func TestConnectionsAreNoRequests(t *testing.T) {
	o := options(t, perUser(twoAMinute), "user=a")
	got := run(t, o, `{"t": 1, "method": "GET", "response_code": 0}
{"t": 1, "method": null, "path": null, "response_code": 0}
{"t": 1, "protocol": "-"}
{"t": 1, "response_code": 0}
{"t": 1, "response_code": 200}`)
	assert.Equal(t, Lines{Read: 5, OtherProtocol: 3}, got.Lines)

	o.Format.Time, o.Format.Text = "start_time", textFormat(t, "istio")
	_, err := try(t, o, istioConnection)
	assert.ErrorContains(t, err, "give --tcp")
	for tcp, at := range map[bool]time.Duration{false: time.Second / 4, true: time.Second / 2} {
		o.Format.TCP = tcp
		got := run(t, o, istioRequest+"\n"+istioConnection)
		assert.EqualValues(t, 1, got.Calls)
		assert.Equal(t, start.Add(at), got.From)
	}
}
