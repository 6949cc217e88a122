package redisconn

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The defaults of [Options].
const (
	DefaultTimeout   = 250 * time.Millisecond
	DefaultDownAfter = 2 * time.Second
)

// minProbeWait leaves time for DNS and TLS however short the timeouts are.
const minProbeWait = time.Second

// Options configure a [Deployment]. Only Target is required.
type Options struct {
	Target Target

	// TLS, if set, turns TLS on whatever Target says, and gives the configuration for a host. It serves for Sentinels too.
	TLS func(host string) *tls.Config
	// AuthFile holds "password" or "user:password", and PasswordFile only a password. They replace Target's in that
	// order. Both are read for each new connection, so they may rotate.
	AuthFile, PasswordFile string
	// Token, if set, gives each new connection's password in place of all those.
	Token func() (string, error)
	// ConnectionAge, if set, is how long a connection is used, give or take a tenth. It is replaced between commands.
	ConnectionAge time.Duration

	Prefix    string        // of every key
	Timeout   time.Duration // the longest that a call waits
	DownAfter time.Duration // how long Redis must have been silent before an unanswered probe shows it to be down

	Logger   *zap.Logger
	Observer Observer
}

// lateAfter is the silence after which calls stop waiting for a shard.
func (o *Options) lateAfter() time.Duration { return min(o.Timeout, o.DownAfter) }

// probeWait is how long each step of a probe, or of a question about the topology, may go unanswered.
func (o *Options) probeWait() time.Duration { return max(o.DownAfter/2, minProbeWait) }

func (o *Options) credentials() (username, password string, err error) {
	if o.Token == nil {
		return o.storedCredentials()
	}
	password, err = o.Token()
	if err != nil {
		return "", "", tokenError(err.Error())
	}
	return o.Target.Username, password, nil
}

func (o *Options) storedCredentials() (username, password string, err error) {
	target := o.Target
	auth, authErr := readSecret(o.AuthFile)
	target.SetAuth(auth, "")
	if o.PasswordFile != "" {
		target.Password, err = readSecret(o.PasswordFile)
	}
	return target.Username, target.Password, cmp.Or(authErr, err)
}

func readSecret(file string) (string, error) {
	if file == "" {
		return "", nil
	}
	text, err := os.ReadFile(file)
	if err != nil {
		return "", fmt.Errorf("read the Redis password: %w", err)
	}
	text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	return strings.TrimRight(string(text), "\r\n"), err
}

// serverNames lists the names of which a server's certificate must have one. A server that Cluster or Sentinel named
// may also go by a name that the operator gave: they often announce addresses that no certificate has.
func (o *Options) serverNames(addr string) (names []string) {
	addrs := []string{addr}
	if !slices.Contains(o.Target.Addrs, addr) {
		addrs = append(addrs, o.Target.Addrs...)
	}
	for _, addr := range addrs {
		if host, _, _ := net.SplitHostPort(addr); !slices.Contains(names, host) { // A Unix socket has no host.
			names = append(names, host)
		}
	}
	return names
}

func (o *Options) tlsConfig(name string) *tls.Config {
	config := new(tls.Config)
	if o.TLS != nil {
		config = o.TLS(name).Clone()
	}
	config.ServerName = cmp.Or(config.ServerName, name)
	return config
}

// Observer is told what a [Deployment] does. Its methods are called concurrently and must not block.
type Observer interface {
	// Error reports a failed batch, command or probe. kind is one of [ErrorKinds].
	Error(kind string)
	// Shards reports how many primaries there are in each state. While none is known, one is down.
	Shards(up, down int)
	// Eviction reports whether any primary may drop counters to free memory.
	Eviction(possible, known bool)
}

type noObserver struct{}

func (noObserver) Error(string)        {}
func (noObserver) Shards(int, int)     {}
func (noObserver) Eviction(bool, bool) {}
