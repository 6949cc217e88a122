package redisbackend

import (
	"envoy-rls/internal/redisbackend/script"
	"envoy-rls/internal/store"
)

// A batch stops growing at either of these, so that Redis runs it in milliseconds and other replicas' batches wait little.
const (
	batchOps     = 512
	logOps       = 8         // an operation on a sliding log is about as much work as this many others
	recordOps    = 3         // and leases or deliveries add this many
	batchEntries = 128 << 10 // of sliding logs, that the script writes or copies
)

// batchSize is how much work a batch may be for Redis.
type batchSize struct {
	wholeLogs bool // the script has to copy each log whole

	ops     int
	entries float64
}

// add counts a job, and reports whether the batch is still within its bounds.
func (s *batchSize) add(ops []store.Op) bool {
	for i := range ops {
		op := &ops[i]
		if script.HasSeveralKeys(op) {
			s.ops += recordOps
		}
		if !op.Algorithm.Traits().Logs {
			s.ops++
			continue
		}
		switch s.ops += logOps; {
		case s.wholeLogs, op.Kind == store.Undo, op.Kind == store.Settle, op.Kind == store.Deliver:
			s.entries += op.Capacity
		case op.Cost <= op.Capacity:
			s.entries += op.Cost
		}
	}
	return s.ops <= batchOps && s.entries <= batchEntries
}
