package redistest

import (
	"fmt"
	"strconv"
	"strings"

	"envoy-rls/internal/testenv"
)

// PrimaryName is what the Sentinels call their primary.
const PrimaryName = "counters"

// Sentinels is a primary, its replica and the Sentinels that watch them. So that a busy machine causes no failover,
// they find nothing amiss until the test tells them to.
type Sentinels struct {
	Primary, Replica *Server
	Watchers         []*testenv.Process
	Addrs            []string // of the Watchers
	URL              string

	tb testenv.TB
}

// StartSentinels starts count Sentinels, with any further lines for their configuration.
func StartSentinels(tb testenv.TB, count int, config ...string) *Sentinels {
	tb.Helper()
	s := &Sentinels{Primary: Start(tb), Replica: Start(tb), tb: tb}
	s.Replica.Follow(s.Primary)
	for range count {
		port := testenv.FreePort(tb)
		file := testenv.TempFile(tb, "sentinel.conf", fmt.Sprintf(`
bind 127.0.0.1
port %d
dir %q
sentinel monitor %s 127.0.0.1 %d %d
sentinel down-after-milliseconds %[3]s 600000
sentinel failover-timeout %[3]s 3000
%[6]s
`, port, tb.TempDir(), PrimaryName, s.Primary.Port, count/2+1, strings.Join(config, "\n")))
		s.Watchers = append(s.Watchers, testenv.Start(tb, testenv.RedisProgram(tb), file, "--sentinel"))
		s.Addrs = append(s.Addrs, "127.0.0.1:"+strconv.Itoa(port))
	}
	for _, w := range s.Watchers {
		w.AwaitOutput("+slave ")
		w.Await("the Sentinels to meet", func() bool { return strings.Count(w.Output(), "+sentinel ") >= count-1 })
	}
	s.URL = "redis+sentinel://" + strings.Join(s.Addrs, ",") + "/" + PrimaryName
	return s
}

// KillPrimary kills the primary, and has the Sentinels notice within a second.
func (s *Sentinels) KillPrimary() {
	s.tb.Helper()
	s.Primary.Kill()
	for _, addr := range s.Addrs {
		do(s.tb, addr, "sentinel", "set", PrimaryName, "down-after-milliseconds", 1000)
	}
}

// Repoint tells the Sentinels of a primary that the test has promoted itself.
func (s *Sentinels) Repoint(primary *Server) {
	s.tb.Helper()
	for _, addr := range s.Addrs {
		do(s.tb, addr, "sentinel", "remove", PrimaryName)
		do(s.tb, addr, "sentinel", "monitor", PrimaryName, "127.0.0.1", primary.Port, len(s.Addrs)/2+1)
	}
}
