package store

import (
	"errors"
	"sync"
)

// Why a store does not carry out an operation. By itself each also says that the operation has not run and never will.
var (
	// ErrDown says that the counter's server is gone.
	ErrDown = errors.New("the backend is down")
	// ErrLate says that no answer came in time. Clients can cause that with a flood, so unlike ErrDown it must not
	// switch a limit off.
	ErrLate = errors.New("the backend could not decide in time")
	// ErrSplit says that the request's counters cannot be reached in one step.
	ErrSplit = errors.New("the counters are on different servers")
)

// UnansweredError is the error of an operation that was sent, and so may have run. Its answer may yet come.
type UnansweredError struct {
	Cause error // ErrDown or ErrLate

	mu     sync.Mutex
	answer *Result
	then   func(*Result)
}

func (u *UnansweredError) Error() string { return u.Cause.Error() }
func (u *UnansweredError) Unwrap() error { return u.Cause }

// Answer is for the store to call, at most once: with the late result, or with the error that says that the operation
// did not run after all.
func (u *UnansweredError) Answer(r Result) {
	u.mu.Lock()
	u.answer = &r
	then := u.then
	u.mu.Unlock()
	if then != nil {
		then(&r)
	}
}

// Then has f called with the answer, which may be at once, or never. It may be used once, and f must not block.
func (u *UnansweredError) Then(f func(*Result)) {
	u.mu.Lock()
	u.then = f
	answer := u.answer
	u.mu.Unlock()
	if answer != nil {
		f(answer)
	}
}

// Fail gives every operation the same error.
func Fail(results []Result, err error) {
	for i := range results {
		results[i] = Result{Err: err}
	}
}
