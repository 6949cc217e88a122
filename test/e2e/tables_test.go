package e2e

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/testenv"
)

// saas is examples/customers on two replicas, with months of 3 and 8 requests and bursts that a test cannot meet.
type saas struct {
	*testenv.Stack
	t *testing.T
}

func startSaaS(t *testing.T, args ...string) saas {
	rules := strings.NewReplacer("unit: 1000000,", "unit: 8,", "unit: 1000,", "unit: 3,", "unit: 5,", "unit: 5000,", "unit: 50,", "unit: 5000,").
		Replace(testenv.RepoFile(t, "examples/customers/rules.yaml"))
	return saas{testenv.StartStack(t, testenv.StackOptions{
		Rules: ruleFile(t, rules), EnvoyConfig: testenv.RepoFile(t, "examples/customers/envoy.yaml"), Replicas: 2, Args: args,
	}), t}
}

// table runs a table command against one replica.
func (s saas) table(replica int, stdin string, args ...string) string {
	s.t.Helper()
	cmd := exec.Command(testenv.Binary(s.t), slices.Concat([]string{"table"}, args, []string{"--admin", s.Replicas[replica].AdminAddr})...)
	cmd.Stdin, cmd.Env = strings.NewReader(stdin), []string{}
	output, err := cmd.CombinedOutput()
	assert.NoError(s.t, err, "%s", output)
	return string(output)
}

// explained asks a replica which rule and row it would go by. Unlike the table commands, that does not make it read Redis.
func (s saas) explained(replica int, descriptor string) string {
	s.t.Helper()
	body := fmt.Sprintf(`{"domain": "saas", "descriptor": %q}`, descriptor)
	response, err := http.Post("http://"+s.Replicas[replica].AdminAddr+"/api/v1/explain", "application/json", strings.NewReader(body))
	require.NoError(s.t, err)
	defer response.Body.Close()
	var text strings.Builder
	require.NoError(s.t, response.Write(&text))
	return text.String()
}

// await waits until both replicas explain a descriptor with some text.
func (s saas) await(descriptor, text string) {
	s.t.Helper()
	testenv.Eventually(s.t, descriptor+" to have "+text, func() bool {
		return strings.Contains(s.explained(0, descriptor), text) && strings.Contains(s.explained(1, descriptor), text)
	})
}

func (s saas) passes(n int, headers ...string) int {
	s.t.Helper()
	return len(slices.DeleteFunc(send(s.t, s.Stack, n, "/", headers...), func(status int) bool { return status != ok }))
}

// awaitRefusal waits for a line of the access log that has all of these members in its dynamic metadata.
func (s saas) awaitRefusal(customer string, members ...string) {
	s.t.Helper()
	lines := regexp.MustCompile("(?m)^429 " + customer + " .*$")
	s.Envoys[0].Await(fmt.Sprint("a refusal with ", members), func() bool {
		return slices.ContainsFunc(lines.FindAllString(s.Envoys[0].Output(), -1), func(line string) bool {
			return !slices.ContainsFunc(members, func(member string) bool { return !strings.Contains(line, member) })
		})
	})
}

// How long the steps take is for `make bench` to say.
func TestCustomersAsData(t *testing.T) {
	t.Parallel()
	stack := startSaaS(t).Stack
	step := func(name string, run func(*testing.T, saas)) {
		t.Run(name, func(t *testing.T) { run(t, saas{stack, t}) })
	}

	step("a customer moved to another plan keeps its usage", func(t *testing.T, s saas) {
		assert.Equal(t, 3, s.passes(6, "x-customer", "acme"))
		s.table(0, "", "sync", "customers", testenv.RepoPath(t, "examples/customers/customers.csv"))
		s.await("customer=acme", "group pro")
		assert.Equal(t, 8-3, s.passes(10, "x-customer", "acme"))
		assert.Equal(t, 20, s.passes(20, "x-customer", "initech"))
		s.awaitRefusal("acme", `"set_by":"table"`, `"amount":"8"`, `"table":"customers"`, `"limit":"month"`)
		assert.NotContains(t, s.Replicas[0].Metrics(), "acme")
	})

	step("a negotiated amount applies and then expires", func(t *testing.T, s saas) {
		s.table(1, "", "set", "customers", "hooli", "--group", "pro", "--amount", "month=12", "--for", "1h")
		s.await("customer=hooli", "month 12")
		assert.Equal(t, 12, s.passes(16, "x-customer", "hooli"))
		s.awaitRefusal("hooli", `"set_by":"table_row"`, `"amount":"12"`)

		s.table(1, "", "set", "customers", "hooli", "--group", "pro", "--amount", "month=100", "--for", "1s")
		assert.Contains(t, s.table(0, "", "show", "customers"), "month 100")
		s.await("customer=hooli", "expired at")
		assert.Zero(t, s.passes(4, "x-customer", "hooli"))
	})

	step("5,000 addresses and ranges are blocked", func(t *testing.T, s saas) {
		csv := "value\n"
		for i := range 2500 {
			csv += fmt.Sprintf("10.%d.%d.1\n2001:db8:%x::/48\n", i/250, i%250, i)
		}
		assert.Equal(t, 4, s.passes(4, "x-forwarded-for", "10.9.249.1"))
		assert.Contains(t, s.table(0, csv, "sync", "blocked", "-"), "5000 added")
		s.await("remote_address=10.9.249.1", "10.9.249.1: no group")
		for address, want := range map[string]int{"10.0.0.1": 0, "10.9.249.1": 0, "2001:db8:9c3:1::7": 0, "10.0.0.2": 4, "2001:db8:9c4::7": 4} {
			assert.Equal(t, want, s.passes(4, "x-forwarded-for", address), address)
		}
		s.awaitRefusal("-", `"set_by":"table"`, `"amount":"0"`, `"table":"blocked"`)
	})

	step("two syncs at once leave one of them whole", func(t *testing.T, s saas) {
		var syncs sync.WaitGroup
		for replica, prefix := range []string{"left", "right"} {
			csv := []string{"value,group,month", "winner,pro," + fmt.Sprint(7000+replica)}
			for i := range 10_000 {
				csv = append(csv, fmt.Sprintf("%s-%d,pro", prefix, i))
			}
			syncs.Go(func() { s.table(replica, strings.Join(csv, "\n"), "sync", "customers", "-", "--force") })
		}
		syncs.Wait()
		rows := s.table(0, "", "show", "customers")
		winner, loser, amount := "left", "right", "month 7000"
		if !strings.Contains(rows, amount) {
			winner, loser, amount = loser, winner, "month 7001"
		}
		s.await("customer=winner", amount)
		assert.Equal(t, 10_000, strings.Count(rows, winner+"-"))
		assert.NotContains(t, rows, loser)
		assert.Equal(t, 8, s.passes(10, "x-customer", winner+"-9999"))
		assert.Equal(t, 3, s.passes(10, "x-customer", loser+"-9999"))
	})

	step("after FLUSHALL the table is back", func(t *testing.T, s saas) {
		s.table(0, "", "set", "customers", "umbrella", "--group", "pro")
		s.await("customer=umbrella", "group pro")
		client := redis.NewClient(&redis.Options{Addr: s.Redis.Addr})
		defer client.Close()
		require.NoError(t, client.FlushAll(t.Context()).Err())
		testenv.Eventually(t, "both tables to be back", func() bool {
			return client.HExists(t.Context(), "rls:table:customers", "summary").Val() && client.HExists(t.Context(), "rls:table:blocked", "summary").Val()
		})
		s.Replicas[0].Kill()
		s.Replicas[1].Restart()
		s.Replicas[0].Restart()
		s.awaitEnvoy()
		assert.Equal(t, 8, s.passes(10, "x-customer", "umbrella"))
		assert.Zero(t, s.passes(4, "x-forwarded-for", "10.0.0.1"))
	})

	step("a replica that starts while Redis is down does not take paying customers for free ones", func(t *testing.T, s saas) {
		for _, customer := range []string{"during", "after"} {
			s.table(0, "", "set", "customers", customer, "--group", "pro", "--amount", "month=100000")
		}
		s.Redis.Kill()
		s.Replicas[1].Restart()
		s.awaitEnvoy()
		assert.Equal(t, 10+8, s.passes(20, "x-customer", "during"), "the row's amount on one replica, and the greatest plan's on the other")
		assert.Contains(t, testenv.Get(t, "http://"+s.Replicas[1].AdminAddr+"/api/v1/status").Body, "has not yet read the table")

		s.Redis.Restart() // Empty, so the only copy is the other replica's.
		testenv.Eventually(t, "the table to reach the new replica", func() bool {
			require.GreaterOrEqual(t, s.passes(4, "x-customer", "after"), 2)
			return strings.Contains(s.explained(1, "customer=after"), "month 100000")
		})
		assert.Equal(t, 20, s.passes(20, "x-customer", "after"))
	})
}

// awaitEnvoy waits until Envoy's calls reach both replicas, since one that fails lets its request through.
func (s saas) awaitEnvoy() {
	s.t.Helper()
	called := regexp.MustCompile(`(?m)^envoy_rls_calls_total\{.*\} [1-9]`)
	testenv.Eventually(s.t, "calls to reach both replicas", func() bool {
		s.passes(2)
		return called.MatchString(s.Replicas[0].Metrics()) && called.MatchString(s.Replicas[1].Metrics())
	})
}

func TestPublishedListsAndExportsAreTakenAsTheyAre(t *testing.T) {
	t.Parallel()
	export := testenv.TempFile(t, "export.csv", "Account,Email,Tier\racme,ap@acme.example,pro\r")
	s := startSaaS(t, "--table", "customers="+export, "--column", "value=Account", "--column", "customers:group=Tier")
	assert.Equal(t, 8, s.passes(10, "x-customer", "acme"))

	assert.Contains(t, s.table(0, "Source;Hits\n192.0.2.1;7\n", "sync", "blocked", "-", "--column", "value=Source"), "1 added")
	assert.Contains(t, s.table(0, "; Bad hosts\n192.0.2.1 ; R1\n127.0.0.0/8 ; R2\n", "sync", "blocked", "-", "--list"), "1 added")
	s.await("remote_address=127.0.0.1", "127.0.0.0/8")
	assert.Zero(t, s.passes(2, "x-customer", "globex"))
}

func TestATableInAFileReloadsLikeRules(t *testing.T) {
	t.Parallel()
	file := testenv.TempFile(t, "customers.csv", "value,group\nacme,pro\n")
	s := startSaaS(t, "--table", "customers="+file)
	replace := func(csv string) {
		require.NoError(t, os.WriteFile(file+".new", []byte(csv), 0o600))
		require.NoError(t, os.Rename(file+".new", file))
	}
	assert.Equal(t, 8, s.passes(10, "x-customer", "acme"))

	replace("value,group,month\nacme,pro,10\n")
	s.await("customer=acme", "month 10")
	replace("value,group\nacme,pro\nacme,free\n")
	s.Replicas[0].AwaitOutput("already has a row, on line 2")
	assert.Equal(t, 2, s.passes(10, "x-customer", "acme"))
}
