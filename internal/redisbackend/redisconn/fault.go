package redisconn

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net"
	"slices"
	"strings"
	"syscall"

	"github.com/redis/go-redis/v9"
)

// fault is a kind of error, as an [Observer] is told it.
type fault string

const (
	faultConnection  fault = "connection"
	faultTimeout     fault = "timeout"
	faultLogin       fault = "login"
	faultForbidden   fault = "forbidden"
	faultReadOnly    fault = "read_only"
	faultUnavailable fault = "unavailable"
	faultRedirect    fault = "redirect"
	faultOutOfMemory fault = "out_of_memory"
	faultOther       fault = "other"
)

// ErrorKinds lists what [Observer.Error] may be given.
var ErrorKinds = []string{
	string(faultConnection), string(faultTimeout), string(faultLogin), string(faultForbidden), string(faultReadOnly),
	string(faultUnavailable), string(faultRedirect), string(faultOutOfMemory), string(faultOther),
}

// replyFaults finds words anywhere in a reply, since some versions put their own text before an error from a script.
var replyFaults = []struct {
	fault fault
	words []string
}{
	{faultOutOfMemory, []string{"OOM "}},
	{faultReadOnly, []string{"READONLY "}},
	{faultRedirect, []string{"MOVED ", "ASK ", "CROSSSLOT "}},
	{faultUnavailable, []string{"LOADING ", "MASTERDOWN ", "CLUSTERDOWN ", "BUSY ", "MISCONF ", "NOREPLICAS ", "max number of clients"}},
	{faultForbidden, []string{"NOPERM ", "ACL ", "user executing the script"}},
	{faultLogin, []string{"AUTH", "WRONGPASS ", "DENIED ", "invalid password"}},
}

func classify(err error) fault {
	var (
		reply   redis.Error
		file    *fs.PathError
		network net.Error
	)
	switch {
	case errors.As(err, &reply):
		return classifyReply(reply.Error())
	case errors.As(err, new(tokenError)):
		return faultLogin
	case errors.As(err, &file) && !ownShortage(err): // The password file.
		return faultLogin
	case errors.As(err, &network) && network.Timeout():
		return faultTimeout
	default:
		return faultConnection
	}
}

func classifyReply(reply string) fault {
	for _, candidate := range replyFaults {
		for _, word := range candidate.words {
			if strings.Contains(reply, word) {
				return candidate.fault
			}
		}
	}
	return faultOther
}

// IsFull reports whether an error is Redis's refusal of a write for lack of memory.
func IsFull(err error) bool { return err != nil && classify(err) == faultOutOfMemory }

func isReply(err error) bool { return errors.As(err, new(redis.Error)) }

func tooManyClients(err error) bool {
	return isReply(err) && strings.Contains(err.Error(), "max number of clients")
}

// proxyGaveUp reports whether an error is twemproxy's for a server that is slow. That may only be busy, and may yet run the command.
func proxyGaveUp(err error) bool { return isReply(err) && strings.Contains(err.Error(), "timed out") }

// dialError is why a connection could not be opened.
type dialError struct{ error }

func (e dialError) Unwrap() error { return e.error }

func dialFailed(err error) bool { return err != nil && errors.As(err, new(dialError)) }

// tokenError is why [Options.Token] gave none. It is only text, since the cause says nothing of Redis's network.
type tokenError string

func (e tokenError) Error() string { return string(e) }

// unsentError is a connection's failure before a command was written to it.
type unsentError struct{ error }

func (e unsentError) Unwrap() error { return e.error }

func unsent(err error) bool {
	return dialFailed(err) || errors.As(err, new(unsentError)) || errors.As(err, new(tokenError))
}

// inconclusive reports whether an error leaves open that Redis is there: it neither replied, nor refused a connection.
// For several servers, one such error is enough.
func inconclusive(err error) bool {
	if several, ok := err.(interface{ Unwrap() []error }); ok {
		return slices.ContainsFunc(several.Unwrap(), inconclusive)
	}
	var (
		name      *net.DNSError
		operation *net.OpError
	)
	switch f := classify(err); {
	case f != faultConnection:
		return f == faultTimeout
	case errors.As(err, &name):
		return !name.IsNotFound
	case errors.As(err, &operation) && operation.Op == "remote error": // TLS 1.3 refuses a certificate after the handshake.
		return false
	default:
		return !dialFailed(err) || ownShortage(err) ||
			isAny(err, io.EOF, io.ErrUnexpectedEOF, syscall.ECONNRESET, syscall.EPIPE, syscall.EAGAIN, syscall.EADDRNOTAVAIL, context.Canceled)
	}
}

// ownShortage reports whether this process ran out of descriptors or buffers, as a flood of connections can make it.
func ownShortage(err error) bool {
	return isAny(err, syscall.EMFILE, syscall.ENFILE, syscall.ENOBUFS)
}

// showsDown reports whether a failed probe shows that Redis is down. overdue is whether it began after a silence of
// [Options.DownAfter].
func showsDown(err error, overdue bool) bool {
	return !inconclusive(err) && !proxyGaveUp(err) || overdue && !ownShortage(err)
}

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

// headline is the log message for a shard that this fault took down.
func (f fault) headline() string {
	switch f {
	case faultLogin, faultForbidden:
		return "Redis refuses this service: check the user, the password and the ACL. Failure modes apply"
	case faultReadOnly:
		return "Redis is a replica, not a primary. Failure modes apply"
	default:
		return "Redis is down. Failure modes apply"
	}
}

// replyError is an error that counts as a reply from the server.
type replyError string

func (e replyError) Error() string { return string(e) }
func (replyError) RedisError()     {}
