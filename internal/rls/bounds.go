package rls

import (
	"fmt"
	"time"

	"google.golang.org/grpc/codes"

	"envoy-rls/internal/limits"
)

// The bounds on input, which docs/reliability.md states. [limits.MaxDescriptors] is another.
const (
	MaxMessageBytes = 8 << 20
	MaxEntries      = 8192 // in all of a call's descriptors
	MaxJSONBytes    = 1 << 20
	MaxStreams      = 1024 // calls in flight on one connection

	maxHeaderBytes = 64 << 10 // of a call's gRPC metadata

	// A message of up to smallMessage bytes fits in its stream's flow-control window, and so is in memory whether or
	// not it is read. Larger ones, from all connections, share largeMessageBudget.
	smallMessage       = 64 << 10
	largeMessageBudget = 4 * MaxMessageBytes
	longestWaitForRoom = 5 * time.Second
	longestUpload      = 250 * time.Millisecond // that a sender may take over a message, if others need its room

	// maxDeciding bounds the memory of calls that wait for Redis or for a core. It is a last resort, and so is more than a
	// shard's queue holds, past which calls are still decided, from memory. Held replies have a bound of their own.
	maxDeciding = 20_000

	pooledMessage = 4 << 10 // the memory of a larger exchange is not kept for the next
)

// rejection is why a call does not reach the engine.
type rejection struct {
	reason string // for Options.Rejected
	// code is OK for a call past a bound, which is answered OVER_LIMIT and not with an error. Envoy lets a request through
	// after an error, so a client who could push calls past the bound would switch every limit off.
	code    codes.Code
	message string
}

func (r *rejection) Error() string { return r.message }

// ReasonAbandoned is why a call is dropped whose caller has cancelled it, or whose deadline has passed.
const ReasonAbandoned = "abandoned"

const reasonTooLarge = "too_large"

func tooLarge(format string, bound int) error {
	return &rejection{reason: reasonTooLarge, message: fmt.Sprintf(format, bound)}
}

var (
	errMessageSize = tooLarge("a call may have %d bytes", MaxMessageBytes)
	errNoRoom      = tooLarge("large calls in flight may have %d bytes together", largeMessageBudget)
	errDescriptors = tooLarge("a call may have %d descriptors", limits.MaxDescriptors)
	errEntries     = tooLarge("a call may have %d entries", MaxEntries)

	errOverloaded = &rejection{"overloaded", codes.OK, fmt.Sprintf("a replica may be deciding %d calls", maxDeciding)}

	errAbandoned     = &rejection{ReasonAbandoned, codes.DeadlineExceeded, "the caller gave up before the call was decided"}
	errMalformed     = &rejection{"malformed", codes.InvalidArgument, "the message is not a RateLimitRequest"}
	errReceipt       = &rejection{"malformed", codes.InvalidArgument, "the receipt is not one that this service gave"}
	errNoDomain      = &rejection{"no_domain", codes.InvalidArgument, "the call has no domain"}
	errNoDescriptors = &rejection{"no_descriptors", codes.InvalidArgument, "the call has no descriptors"}
	errNoRules       = &rejection{"no_rules", codes.Unavailable, "no rules have been loaded yet"}
	errPanic         = &rejection{"panic", codes.Internal, "internal error; see the service's log"}
)
