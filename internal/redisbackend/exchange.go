package redisbackend

import (
	"context"
	"errors"
	"strings"

	"github.com/redis/go-redis/v9"

	"envoy-rls/internal/redisbackend/script"
)

// maxResends is enough for a slot that moves on while its new node also turns out to lack the script.
const maxResends = 5

// request is one command and its reply.
type request struct {
	args  []any
	reply *redis.Cmd

	redirect string // the node that Cluster sent it on to, if it did
	asking   bool
}

// exchange sends requests in one round trip and sets their replies. It sends again only those that Redis says it did
// not run, for want of the script or because the key is elsewhere.
func (s *shard) exchange(ctx context.Context, client *redis.Client, requests []*request) {
	_ = roundTrip(ctx, client, requests) // Each request has its own error.
	for range maxResends {
		var again map[string][]*request
		for _, r := range requests {
			if s.amend(r) {
				if again == nil {
					again = map[string][]*request{}
				}
				again[r.redirect] = append(again[r.redirect], r)
			}
		}
		if again == nil {
			return
		}
		for addr, requests := range again {
			if addr == "" {
				_ = roundTrip(ctx, client, requests)
				continue
			}
			_ = s.backend.clients.borrow(node{addr: addr}, func(other *redis.Client) error {
				return roundTrip(ctx, other, requests)
			})
		}
	}
}

// amend prepares a request to be sent again, and reports whether it should be.
func (s *shard) amend(r *request) bool {
	if r.reply.Err() == nil {
		return false
	}
	var refusal redis.Error
	if !errors.As(r.reply.Err(), &refusal) {
		return false
	}
	switch words := strings.Fields(refusal.Error()); {
	case len(words) > 0 && words[0] == "NOSCRIPT" && r.args[1] == script.SHA:
		r.args[0], r.args[1] = "eval", script.Source
	case len(words) == 3 && (words[0] == "MOVED" || words[0] == "ASK") && s.topology == Cluster:
		r.redirect, r.asking = nodeAddr(words[2], s.addr), words[0] == "ASK"
		if !r.asking {
			s.backend.wakeSupervisor()
		}
	default:
		return false
	}
	return true
}

// roundTrip returns the first error among the replies.
func roundTrip(ctx context.Context, client *redis.Client, requests []*request) error {
	if r := requests[0]; len(requests) == 1 && !r.asking {
		r.reply = client.Do(ctx, r.args...)
		return r.reply.Err()
	}
	pipeline := client.Pipeline()
	for _, r := range requests {
		if r.asking {
			pipeline.Do(ctx, "asking")
		}
		r.reply = pipeline.Do(ctx, r.args...)
	}
	_, err := pipeline.Exec(ctx)
	return err
}
