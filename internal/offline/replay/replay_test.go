package replay

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"envoy-rls/internal/config"
	"envoy-rls/internal/config/configtest"
)

var start = time.Date(2024, time.January, 31, 23, 0, 0, 0, time.UTC)

func rulesOf(tb testing.TB, descriptors string) config.Result {
	return config.Result{Rules: configtest.Rules(tb, "rules.yaml", "{domain: d, descriptors: ["+descriptors+"]}")}
}

// perUser is a rule with one limit on the key user.
func perUser(limit string) string { return "{key: user, rate_limit: {" + limit + "}}" }

const twoAMinute = "requests_per_unit: 2, unit: minute"

func options(tb testing.TB, rules string, templates ...string) Options {
	o := Options{Rules: rulesOf(tb, rules), Format: Format{Domain: "d", Time: "t", Duration: "ms"}, Window: time.Minute, Rows: 10}
	for _, text := range templates {
		template, err := ParseTemplate(text)
		require.NoError(tb, err)
		o.Format.Descriptors = append(o.Format.Descriptors, template)
	}
	return o
}

// line is a request by a user so many seconds after the start, with more members if given.
func line(seconds float64, user string, members ...string) string {
	at := start.Add(time.Duration(seconds * float64(time.Second))).Format(time.RFC3339Nano)
	return "{" + strings.Join(append([]string{fmt.Sprintf(`"t":%q,"u":%q`, at, user)}, members...), ",") + "}\n"
}

func lines(user string, seconds ...float64) (text string) {
	for _, s := range seconds {
		text += line(s, user)
	}
	return text
}

func try(tb testing.TB, o Options, texts ...string) (*Report, error) {
	var logs []Log
	for _, text := range texts {
		logs = append(logs, Log{Name: "log", Reader: strings.NewReader(text)})
	}
	return Run(tb.Context(), logs, o)
}

func run(tb testing.TB, o Options, texts ...string) *Report {
	tb.Helper()
	report, err := try(tb, o, texts...)
	require.NoError(tb, err)
	return report
}

func refusalsOf(l Limit) map[string]int64 {
	byClient := map[string]int64{}
	for _, c := range l.MostRefused {
		byClient[c.Client] = c.Refused
	}
	return byClient
}

func TestWhoIsRefusedAndWhen(t *testing.T) {
	o := options(t, perUser("name: n, "+twoAMinute)+", {key: idle, rate_limit: {"+twoAMinute+"}}", "user={u}")
	got := run(t, o, lines("a", 0, 1, 2, 3, 60, 61, 130, 131, 132), lines("b", 5, 6, 7), lines("c", 59, 60, 61))
	at := func(seconds int) time.Time { return start.Add(time.Duration(seconds) * time.Second) }
	assert.Equal(t, &Report{
		Calls: 15, Refused: 4, From: start, To: at(132), Lines: Lines{Read: 15}, IdleLimits: 1, Notes: []string{},
		Limits: []Limit{{
			Domain: "d", Name: "n", Source: "rules.yaml:1", Rate: "2 per minute", Algorithm: "fixed_window",
			Calls: 15, Refused: 4, Clients: Count{Count: 3}, RefusedClients: Count{Count: 2},
			MostRefused: []Client{{"user=a", 3, at(2), at(132)}, {"user=b", 1, at(7), at(7)}},
			When:        &When{First: at(2), Last: at(132), StepSeconds: 60, Steps: []Step{{start, 3}, {at(120), 1}}},
			PeakUse:     PeakUse{Median: 3, P99: 4, Greatest: 4},
		}},
	}, got)
}

func TestPeakUseGoesByTheLimitsOwnPeriod(t *testing.T) {
	log := lines("a", 3570, 3590, 3599, 3600, 3610, 3631, 3700) // Midnight in UTC is at 3600.
	for limit, want := range map[string]uint64{
		"unit: minute":                         3,
		"unit: minute, algorithm: sliding_log": 5,
		"unit: minute, cost: 10":               30,
		"unit: month, time_zone: UTC":          4,
		"unit: month, time_zone: Asia/Tokyo":   7,
	} {
		got := run(t, options(t, perUser("requests_per_unit: 20, "+limit), "user={u}"), log)
		assert.Equal(t, want, got.Limits[0].PeakUse.Greatest, limit)
	}
}

// The promise behind the figure: the greatest peak is the least amount that refuses nobody.
func TestTheGreatestPeakIsTheAmountThatRefusesNobody(t *testing.T) {
	random, log := rand.New(rand.NewPCG(1, 2)), ""
	for i := range 2000 {
		log += line(float64(i+random.IntN(30)), fmt.Sprint(random.IntN(5)))
	}
	for _, algorithm := range []string{"fixed_window", "sliding_log"} {
		with := func(amount uint64) *Report {
			return run(t, options(t, perUser(fmt.Sprintf("algorithm: %s, unit: minute, requests_per_unit: %d", algorithm, amount)), "user={u}"), log)
		}
		peak := with(1).Limits[0].PeakUse.Greatest
		assert.Zero(t, with(peak).Refused, algorithm)
		assert.NotZero(t, with(peak-1).Refused, algorithm)
	}
}

func TestAClientIsWhoeverHasACounter(t *testing.T) {
	const one = "requests_per_unit: 1, unit: hour"
	got := run(t, options(t, "{key: user, descriptors: [{key: path, rate_limit: {count_by: [user], "+one+"}}]},"+
		"{key: all, rate_limit: {count_by: [], "+one+"}}",
		"user={u},path=/{t}", "user={u},path=twice", "all={u}"), lines("a", 0, 1)+lines("b", 2))
	assert.EqualValues(t, 3, got.Refused, "each call asks for two")
	assert.Equal(t, map[string]int64{"user=a": 2, "user=b": 1}, refusalsOf(got.Limits[0]))
	assert.EqualValues(t, 3, got.Limits[0].Calls)
	assert.Equal(t, map[string]int64{"(all)": 2}, refusalsOf(got.Limits[1]))
}

func TestShadowLimitsAndHoldsRefuseNothing(t *testing.T) {
	o := options(t, "{key: user, shadow_mode: true, rate_limit: {"+twoAMinute+"}},"+
		"{key: paced, rate_limit: {algorithm: leaky_bucket, max_wait: 10s, requests_per_unit: 1, unit: second}}", "user={u}", "paced=all")
	got := run(t, o, lines("a", 0, 0, 0, 5))
	assert.Zero(t, got.Refused)
	assert.True(t, got.Limits[0].Shadow)
	assert.EqualValues(t, 2, got.Limits[0].Refused)
	assert.EqualValues(t, 2, got.Limits[1].Held)
}

func TestBaseline(t *testing.T) {
	limit := func(user string, amount int) string {
		return fmt.Sprintf("{key: user, value: %s, rate_limit: {requests_per_unit: %d, unit: hour}},", user, amount)
	}
	o := options(t, limit("new", 1)+limit("more", 1)+limit("less", 3)+limit("freed", 9)+limit("same", 2)+
		"{key: ip, value: moved, rate_limit: {algorithm: sliding_log, requests_per_unit: 2, unit: day}}", "user={u}", "ip={u}")
	o.Baseline = new(rulesOf(t, limit("new", 9)+limit("more", 3)+limit("less", 1)+limit("freed", 2)+limit("same", 2)+limit("moved", 2)))
	var logs []string
	for _, user := range []string{"new", "more", "less", "freed", "same", "moved"} {
		logs = append(logs, lines(user, 0, 1, 2, 3))
	}
	only := func(client string, before, now int64) Group {
		return Group{Count{Count: 1}, []Change{{"d", client, before, now}}}
	}
	assert.Equal(t, &Baseline{
		Refused: 10, CallsNewlyRefused: 5, CallsNoLongerRefused: 4,
		NewlyRefused: only("user=new", 0, 3), RefusedMore: only("user=more", 1, 3),
		RefusedLess: only("user=less", 3, 1), NoLongerRefused: only("user=freed", 2, 0),
	}, run(t, o, logs...).Baseline)
}

func TestTheOrderOfLinesAndOfLogsMakesNoDifference(t *testing.T) {
	type request struct {
		start, end float64
		user       string
	}
	random := rand.New(rand.NewPCG(3, 4))
	var requests []request
	for i := range 3000 {
		requests = append(requests, request{float64(i) / 4, float64(i)/4 + 59*random.Float64(), fmt.Sprint(random.IntN(7))})
	}
	o := options(t, perUser("algorithm: token_bucket, requests_per_unit: 30, unit: minute, burst: 3"), "user={u}")
	var sorted strings.Builder
	for _, r := range requests {
		sorted.WriteString(line(r.start, r.user))
	}
	want := run(t, o, sorted.String())
	require.NotZero(t, want.Refused)

	slices.SortFunc(requests, func(a, b request) int { return cmp.Compare(a.end, b.end) })
	logs := make([]string, 6) // Three Envoys, whose later files come first.
	for i, r := range requests {
		logs[3*(1-2*i/len(requests))+random.IntN(3)] += line(r.start, r.user)
	}
	assert.Equal(t, want, run(t, o, logs...))
}

func TestLinesBeyondTheWindowAreCountedAndLeftOut(t *testing.T) {
	o, log := options(t, perUser(twoAMinute), "user={u}"), lines("a", 0, 30, 100, 200, 201, 202, 10, 90.5, 150)
	got := run(t, o, log)
	assert.Equal(t, Lines{Read: 9, Late: 2}, got.Lines)
	assert.EqualValues(t, 7, got.Calls)
	assert.Contains(t, got.Notes[0], "skipped 2 lines more than 1m0s out of order; --window 3m12s would take all")

	o.Window = 3*time.Minute + 12*time.Second
	assert.EqualValues(t, 9, run(t, o, log).Calls)
}

func TestOneWildTimeMakesNoOtherLineLate(t *testing.T) {
	got := run(t, options(t, perUser(twoAMinute), "user={u}"), lines("a", 5, 1e8, 3, 2, 4, 1), lines("b", 0, 100, 200, 300))
	assert.Zero(t, got.Lines.Late)
}

func gzipped(text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return b.String()
}

func TestALogMeansTheSameHoweverItIsSaved(t *testing.T) {
	o, log := options(t, perUser(twoAMinute), "user={u}"), lines("é", 0, 1, 2)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(log)
	require.NoError(t, err)
	want := run(t, o, log)
	for name, saved := range map[string]string{
		"gzip": gzipped(log), "gzip in parts": gzipped(log[:50]) + gzipped(log[50:]), "UTF-16": utf16,
		"BOM and CRLF": "\ufeff" + strings.ReplaceAll(log, "\n", "\r\n\r\n"), "no last line break": strings.TrimSpace(log),
		"escapes": strings.ReplaceAll(log, "é", `\u00e9`),
	} {
		assert.Equal(t, want, run(t, o, saved, ""), name)
	}
}

func TestTimes(t *testing.T) {
	for _, text := range []string{
		`"2024-01-31T23:00:00.250Z"`, `"2024-02-01T00:00:00.25+01:00"`, `1706742000.25`, `"1706742000.250"`,
		`1706742000250`, `1706742000250000`, `1706742000250000000`, `1.70674200025e9`,
	} {
		got := run(t, options(t, perUser(twoAMinute), "user=a"), `{"t":`+text+`}`)
		assert.Equal(t, start.Add(250*time.Millisecond), got.From, text)
	}
}

func TestLinesThatMakeNoCall(t *testing.T) {
	got := run(t, options(t, perUser(twoAMinute), "user={u}", "tenant={gone}"), `[2024-01-31 23:00:00.000][1][info] starting
{"t": 1, "u": "cut sho
[1]
{"level": "info"}
{"t": "yesterday", "u": "a"}
{"t": -1, "u": "a"}
{"t": "9999-01-01T00:00:00Z", "u": "a"}
{"t": 1, "u": "-", "gone": null}
{"t": 1, "u": null}
{"t": 1}
{"t": 1, "u": ""}
`)
	assert.EqualValues(t, 1, got.Calls)
	assert.Equal(t, Lines{Read: 11, NotJSON: 3, NoTime: 4, NoDescriptors: 3}, got.Lines)
	assert.Equal(t, []string{
		`skipped 3 lines without JSON, such as "[2024-01-31 23:00:00.000][1][info] starting"`, `skipped 4 lines without a time in the field "t"`,
		"skipped 3 lines without a descriptor", `the field "gone" never has a value`,
	}, got.Notes)
}

func TestValues(t *testing.T) {
	const log = `{"t": 1, "n": 12345678901234567890, "a.b": {"c": {"d.e": "x"}}, "yes": true, "v4": "10.0.0.1:80", "v6": "[2001:db8::1]:80", "bare": "::1:80"}`
	for template, want := range map[string]string{
		"k={n}": "k=12345678901234567890", "k=/{a.b.c.d.e}/{yes}.": "k=/x/true.", "k={v4}": "k=10.0.0.1:80",
		"remote_address={v4}": "remote_address=10.0.0.1", "remote_address={v6}": "remote_address=2001:db8::1", "remote_address={bare}": "remote_address=::1:80",
	} {
		const none = "rate_limit: {requests_per_unit: 0, unit: second}"
		got := run(t, options(t, "{key: k, "+none+"}, {key: remote_address, "+none+"}", template), log)
		assert.Equal(t, want, got.Limits[0].MostRefused[0].Client)
	}
}

func TestCosts(t *testing.T) {
	o := options(t, perUser("algorithm: sliding_counter, requests_per_unit: 100, unit: hour"), "user={u}")
	o.Format.Cost = "c"
	var log string
	for i, cost := range []string{`60`, `"60"`, `0`, `0`, `"38.9"`, `"-"`, `-5`, `1`, `1e300`} {
		log += line(float64(i), "a", `"c":`+cost)
	}
	got := run(t, o, log)
	assert.EqualValues(t, 3, got.Refused, "the second 60, and the last two")
	assert.Equal(t, []string{"ignored --cost for 2 lines without a number of 0 or more there"}, got.Notes)
}

func TestRequestsHoldTheirPlacesForTheirDuration(t *testing.T) {
	rules := perUser("algorithm: concurrency, max: 2, lease: 1m")
	var log string
	for i, r := range [][2]float64{{0, 10_000}, {1, 2000}, {2, 60_000}, {3, 1e9}, {4, 0}, {10, 500}, {20, 1e9}, {21, 0}, {70, 0}} {
		log += line(r[0], "a", fmt.Sprintf(`"id":%d,"ms":%v`, i, r[1]))
	}
	got := run(t, options(t, rules, "user={u},rls.reserve={id}"), log)
	assert.Equal(t, []Client{{"user=a", 3, start.Add(2 * time.Second), start.Add(21 * time.Second)}}, got.Limits[0].MostRefused)
	assert.EqualValues(t, 4, got.Limits[0].PeakUse.Greatest)
	assert.Empty(t, got.Notes)

	got = run(t, options(t, rules, "user={u}"), log)
	assert.Zero(t, got.Refused)
	assert.Equal(t, []string{"user caps requests in flight, but no descriptor took a place: end it with rls.reserve={request_id}"}, got.Notes)
}

func TestEachSetOfRulesSettlesWhatItAdmitted(t *testing.T) {
	limit := func(amount string) string {
		return perUser("algorithm: sliding_counter, unit: day, requests_per_unit: " + amount)
	}
	o := options(t, limit("100"), "user={u},rls.reserve={t}")
	o.Baseline, o.Format.Cost, o.Format.SettleCost = new(rulesOf(t, limit("120"))), "max", "used"
	got := run(t, o, line(0, "a", `"max":60,"used":10,"ms":5000`)+
		line(1, "a", `"max":60,"used":90,"ms":1000`)+ // Only the baseline has room, and so only it is charged 90.
		line(6, "a", `"max":60,"used":null,"ms":0`)+ // Its estimate stands.
		line(7, "a", `"max":30,"used":30,"ms":0`)+
		line(8, "a", `"max":1,"used":1,"ms":0`))
	assert.Equal(t, []int64{2, 2, 2, 2}, []int64{got.Refused, got.Baseline.Refused, got.Baseline.CallsNewlyRefused, got.Baseline.CallsNoLongerRefused})
	assert.EqualValues(t, 10+90+60+30+1, got.Limits[0].PeakUse.Greatest)
}

const echoed = `{"t": 1, "rl": {"envoy.filters.http.ratelimit": {"domain": "d", "hitsAddend": 2, "descriptors": [{"entries": ["user=a=b"]}]}}}
{"t": 2, "descriptors": [{"entries": ["user=a=b"], "hitsAddend": 0}, {"entries": ["usr=c"]}, {"entries": []}]}
{"t": 3, "rl": {"domain": "d", "descriptors": [{"entries": ["k=v"], "hitsAddend": 6, "limit": "requests_per_unit:5 unit:HOUR unit_multiplier:{value:2}"}]}}
{"t": 4, "rl": {"domain": "other", "descriptors": [{"entries": ["user=a=b"]}]}}
{"t": 5, "rl": null}
`

func TestDescriptorsFromDynamicMetadata(t *testing.T) {
	o := options(t, perUser(twoAMinute))
	got := run(t, o, echoed)
	assert.Equal(t, Lines{Read: 5, NoDescriptors: 2}, got.Lines)
	assert.Equal(t, map[string]int64{"k=v": 1}, refusalsOf(got.Limits[0]))
	assert.Equal(t, map[string]int64{`user="a=b"`: 1}, refusalsOf(got.Limits[1]))
	assert.Contains(t, got.Notes[1], `1 descriptor like usr=c met no limit; misses user (rules.yaml:1): its key is spelt "user", not "usr"`)

	o.Format.Domain = ""
	assert.Contains(t, strings.Join(run(t, o, echoed).Notes, "\n"), `no rules for the domain "other"`)
}

func TestLogsThatCannotBeReplayed(t *testing.T) {
	log := lines("a", 0, 1)
	for _, c := range []struct{ template, log, want string }{
		{"user={x-user}", `{"t": 1, "x_user": "a", "req": {"id": 1}}`, `no line has the field "x-user" (did you mean "x_user"?); the log has the fields "req.id", "t", "x_user"`},
		{"user={u}", `{"time": 1, "u": "a"}`, `no line has the field "t"`},
		{"user={u}", `{"t": "31/Jan/2024", "u": "a"}`, `no line has an RFC 3339 or Unix time in the field "t"; the first has "31/Jan/2024"`},
		{"user={u}", "[pod/a] " + log[:10], `no line is a JSON object, as Envoy's json_format writes them; the first is "{`},
		{"user={u}", "\n", "the log is empty"},
		{"user={u}", gzipped(log)[:40], "unexpected EOF"},
		{"user={u}", log + strings.Repeat("x", maxLine+1), "log:3: the line is longer than 16 MiB"},
		{"user={u},rls.reserve={t}", log, `give --duration: no line has the field "ms"`},
		{"", log, `no line has the service's dynamic metadata, so say with --descriptor how to make descriptors from the fields "t", "u"`},
	} {
		_, err := try(t, options(t, perUser(twoAMinute), strings.Fields(c.template)...), c.log)
		assert.ErrorContains(t, err, c.want)
	}
}

func TestAnInterruptedReplayGivesNoReport(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := Run(ctx, []Log{{Reader: strings.NewReader(lines("a", 0))}}, options(t, perUser(twoAMinute), "user={u}"))
	assert.ErrorIs(t, err, context.Canceled)
}

func FuzzLog(f *testing.F) {
	f.Add(echoed)
	f.Add(line(0, "a", `"ms":1e99,"c":"NaN"`) + line(-1e9, "\x00", `"ms":"inf","c":"inf"`))
	rules := perUser("algorithm: sliding_log, "+twoAMinute) + ", {key: c, rate_limit: {algorithm: concurrency, max: 1}}"
	fromMetadata, fromFields := options(f, rules), options(f, rules, "user={u}", "c={u},rls.reserve={u}")
	fromFields.Format.Cost, fromFields.Format.SettleCost, fromFields.Baseline = "c", "c", &fromMetadata.Rules
	f.Fuzz(func(t *testing.T, log string) {
		for _, o := range []Options{fromMetadata, fromFields} {
			if got, err := try(t, o, log); err == nil {
				l := got.Lines
				assert.Equal(t, l.Read, got.Calls+l.NotJSON+l.NoTime+l.OtherProtocol+l.NoDescriptors+l.Late)
			}
		}
	})
}
