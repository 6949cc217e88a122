package redisconn

import (
	"strings"
	"sync"
	"time"
)

// unreachableFor is how long after a proxy's last such error a server is taken to be still gone.
const unreachableFor = 5 * time.Second

// unreachable tells a proxy's error for a command that never left it from one for a command that was with the server when
// that died. Envoy words the two alike.
type unreachable struct {
	mu           sync.Mutex
	since, until time.Time
}

// explains notes a proxy's error, and reports whether the command cannot have run: the proxy says so, or it failed at once
// while a server was known to be gone.
func (u *unreachable) explains(c *Command, slow time.Duration) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	now, text := time.Now(), c.Reply.Err().Error()
	if proxyGaveUp(c.Reply.Err()) || now.Sub(c.sent) > slow {
		return false
	}
	if now.After(u.until) {
		u.since = now
	}
	u.until = now.Add(unreachableFor)
	return c.sent.After(u.since) || strings.Contains(text, "Connection refused") || strings.Contains(text, "no upstream host")
}
