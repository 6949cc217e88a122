package faults

import (
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// scale is how hard and for how long a fault is tried.
type scale struct {
	deadline     time.Duration // of the calls whose latency matters
	redisTimeout time.Duration // where the outcome would otherwise depend on the machine's speed
	outage       time.Duration // how long Redis is away, or a flood lasts
	rounds       int           // of a recovery, of which the slowest counts
	load         float64       // the part of a row's rate of calls that is sent
	distinct     int           // values, domains and overrides
	flood        int           // calls a second, over many connections
}

var quick = scale{deadline: time.Minute, redisTimeout: patient, outage: time.Second, rounds: 1, load: 0.1, distinct: 2000, flood: 1200}

type fault struct {
	name, title string
	run         func(*testing.T, scale) (outcome string)
}

var faults = []fault{
	{"frozen", "Redis frozen for 10 s at 1,000 calls/s", frozen},
	{"stall", "Redis stalls for 300 ms, beside clients who are being refused; two replicas", stalled},
	{"ledger", "A stall and then a restart or failover under `local`; two replicas, 300 customers, of whom one has 100 left", counted},
	{"export", "A minute's outage under two Envoys and two replicas, 5,000 customers", exported},
	{"long outage", "An outage with 150,000 counters in use", manyCounters},
	{"paused", "The service paused for 300 ms each second, then for 4 s; Redis 2 ms away, `open`, a limit of 100", paused},
	{"restart", "Redis killed and restarted", restarted},
	{"sentinel", "Sentinel primary killed", sentinelPrimaryKilled},
	{"cluster", "Cluster primary killed", clusterPrimaryKilled},
	{"demotion", "Old primary demoted with its sockets open", demoted},
	{"resharding", "`SCRIPT FLUSH`, slots moved and `CLUSTER FAILOVER` under load", resharded},
	{"lost reply", "Reply lost after a charge of 7", replyLost},
	{"out of memory", "Redis out of memory; two replicas, `open`, a limit of 100", outOfMemory},
	{"flood", "A flood of distinct keys at 20 ms deadlines; two replicas, `open`, a limit of 100", flooded},
	{"long logs", "Twelve replicas, 1,500 calls/s at 20 ms deadlines from 200 users whose `sliding_log` of 10,000 is 90% full", longLogs},
	{"distant", "Redis 10 ms away; 1,000 calls/s of two descriptors at 20 ms deadlines", distant},
	{"distant logs", "Redis 10 ms away; 5,000 calls/s on empty logs of 10,000, at 100 ms deadlines", distantLogs},
	{"overrun", "Redis 10 ms away and overrun: 90,000 logs/s at 100 ms deadlines", overrun},
	{"500 connections", "60,000 calls/s for 8 s on one core, at 100 ms deadlines, over 500 connections", crowded(120)},
	{"2000 connections", "The same over 2,000 connections", crowded(30)},
	{"local", "Redis gone; three replicas, `local`, a limit of 100", localShares},
	{"replica count", "One of three replicas killed, then started again", replicaKilled},
	{"proxies", "Two shards behind Envoy's Redis proxy, and behind twemproxy", proxied},
	{"hung server", "One of two servers behind twemproxy frozen, at 1,000 calls/s on 100 keys", hungBehindAProxy},
	{"idle", "No calls, and no fault", idle},
	{"rolling restart", "Rolling restart of two replicas behind a fail-closed Envoy", rollingRestart},
	{"stop", "SIGTERM with Redis frozen", stoppedWithRedisFrozen},
	{"override", "A descriptor limit with no unit", overrideWithoutUnit},
	{"distinct", "A million distinct values, domains and descriptor limits each; Redis killed halfway", distinctInputs},
	{"many rules", "A file of 40,000 rules edited twice, with the chart's 512 MiB", fileEdited(3_200_000, chartMiB)},
	{"large file", "A 15 MiB rule file edited twice, with 2 GiB", fileEdited(15<<20, largeFileMiB)},
	{"dense files", "Huge files of aliases, regexes and other dense shapes, each cut down until it loads in the chart's 512 MiB", denseFiles},
	{"large update", "xDS updates of 100,000 rules twice, then of 15 MiB cut down until it loads, with the chart's 512 MiB", largeUpdates},
	{"huge tables", "Syncs of 20 MiB of commas, of 52 MiB with CR line ends, and of two 100 MiB files at once, with the chart's 512 MiB", hugeTables},
	{"many files", "10,000 one-domain files in a ConfigMap", manyFiles},
}

func TestFaults(t *testing.T) {
	t.Parallel()
	for _, f := range faults {
		t.Run(f.name, func(t *testing.T) {
			t.Parallel()
			t.Log(f.run(t, quick))
		})
	}
}
