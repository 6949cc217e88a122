package script

import (
	"crypto/sha1"
	"embed"
	"encoding/hex"
	"regexp"
	"strconv"
	"time"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/algo"
	"envoy-rls/internal/store"
)

//go:embed lua
var files embed.FS

// Script is Lua, and the name that EVALSHA knows it by. It has no "#!lua" line, with which a full Redis would refuse even
// batches that write nothing.
type Script struct{ Source, SHA string }

// Plain decides the batches that most deployments have, and General any batch. They give the same results.
var (
	Plain   = assemble("start", "plain")
	General = assemble("start", "records", "algorithms", "logs", "leases", "deliveries", "apply", "general")
)

// isPlain reports whether the plain script can carry out an operation.
func isPlain(op *store.Op) bool {
	counted := op.Algorithm == algo.FixedWindow || op.Algorithm == algo.TokenBucket || op.Algorithm == algo.SlidingCounter
	alone := op.Group == 0 && op.Role != store.Quota
	return counted && alone && op.Kind.NeedsRoom() && op.Lease == 0 && !op.Refundable && !op.NoOffence && op.Retain == 0 && op.Billing == nil
}

// constants are the numbers that Go and Lua must agree on, under the names that the Lua files use.
var constants = map[string]int64{
	"TAKE": int64(store.Take), "FORCE": int64(store.Force), "FORCE_ONCE": int64(store.ForceOnce), "PEEK": int64(store.Peek),
	"REFUND": int64(store.Refund), "UNDO": int64(store.Undo), "CLEAR": int64(store.Clear),
	"SETTLE": int64(store.Settle), "RELEASE": int64(store.Release), "DELIVER": int64(store.Deliver),
	"ENFORCED": int64(store.Enforced), "QUOTA": int64(store.Quota),

	"TOKEN_BUCKET": int64(algo.TokenBucket), "SLIDING_COUNTER": int64(algo.SlidingCounter), "SLIDING_LOG": int64(algo.SlidingLog),
	"FIXED_WINDOW": int64(algo.FixedWindow), "LEAKY_BUCKET": int64(algo.LeakyBucket), "CONCURRENCY": int64(algo.Concurrency),

	"MAX_TOTAL": algo.MaxTotal, "MAX_RESERVATIONS": algo.MaxReservations, "EXACT_LEASES": store.ExactLeases,
	"LEASE_STEPS": store.LeaseSteps, "REMEMBER_EXPIRED": store.RememberExpired, "AWAIT_REFUSED": store.AwaitRefused,

	"MAX_TTL":   int64(2 * limits.MaxPeriod / time.Millisecond),
	"TTL_SLACK": 2, // Redis counts from a time that it rounded down, and the script rounds too.

	"MARK": 2 * doubleSize, "END": 2 * doubleSize, // the bytes of an algo.Mark, and of a store.LeaseEnd

	"NO_TIME": int64(NoTime), "WHOLE_LOGS": int64(WholeLogs),
	"SAME_REQUEST": sameRequest, "PLAIN_STEP": plainStep, "GENERAL_STEP": generalStep,
	"GENERAL_HEADER_AT": headerSize + 1, "KEY_KINDS_AT": headerSize + 3,
	"READ_TOGETHER": readTogether, "LOG_KEY": logKey, "SPENT_KEY": spentKey,
	"BOUNDARIES_AT": boundariesAt, "NO_OFFENCE_AT": noOffenceAt, "UNIQUE_AT": uniqueAt, "UNRESERVED_AT": unreservedAt, "WINDOW_AT": windowAt,
	"MAX_HOLD_AT": maxHoldAt, "PARCEL_AT": parcelAt, "ESCALATION_AT": escalationAt,
}

// assemble joins Lua files, without their comments and indentation since every probe sends a script.
func assemble(names ...string) Script {
	var text []byte
	for _, name := range names {
		part, _ := files.ReadFile("lua/" + name + ".lua") // Every test would find a wrong name.
		text = append(text, part...)
	}
	source := regexp.MustCompile(`(?m)^\s*(--.*\n\s*)*`).ReplaceAllString(string(text), "")
	source = regexp.MustCompile(`\b[A-Z_]+\b`).ReplaceAllStringFunc(source, func(name string) string {
		if number, known := constants[name]; known {
			return strconv.FormatInt(number, 10)
		}
		return name
	})
	sum := sha1.Sum([]byte(source))
	return Script{Source: source, SHA: hex.EncodeToString(sum[:])}
}
