package testenv

import "strings"

// Stack is a whole deployment: Envoys, replicas and the Redis that they share.
type Stack struct {
	Redis    *Redis
	Replicas []*Service
	Envoys   []*Envoy
}

// StackOptions describes a [Stack].
type StackOptions struct {
	Rules    string   // path of a rule file or folder
	Args     []string // further flags of serve
	Replicas int      // default 1

	EnvoyConfig string // YAML text that names the hosts envoy-rls and upstream; empty for no Envoy
	Envoys      int    // default 1
	Upstream    string // host:port; the default answers 200

	// RealTimeouts keeps the service's timeout for Redis and the filter's
	// "timeout: 0.1s". Otherwise both are lengthened, so that a stall of a busy
	// machine is not answered by a failure mode.
	RealTimeouts bool
}

// StartStack starts Redis, then the replicas, then the Envoys, each of which
// spreads its calls over all replicas.
func StartStack(tb TB, options StackOptions) *Stack {
	tb.Helper()
	s := &Stack{Redis: StartRedis(tb)}
	args := []string{"--config", options.Rules, "--redis", s.Redis.URL}
	config := options.EnvoyConfig
	if !options.RealTimeouts {
		args = append(args, "--redis-timeout", "20s")
		config = strings.ReplaceAll(config, "timeout: 0.1s", "timeout: 30s")
	}

	hosts := Hosts{"upstream": {options.Upstream}}
	for range max(options.Replicas, 1) {
		replica := StartService(tb, append(args, options.Args...)...)
		s.Replicas = append(s.Replicas, replica)
		hosts["envoy-rls"] = append(hosts["envoy-rls"], replica.GRPCAddr)
	}
	if config == "" {
		return s
	}
	if options.Upstream == "" {
		hosts["upstream"] = []string{StartUpstream(tb, nil)}
	}
	for range max(options.Envoys, 1) {
		s.Envoys = append(s.Envoys, StartEnvoy(tb, config, hosts))
	}
	return s
}

// URL returns the URL of the Envoy whose turn the nth request is.
func (s *Stack) URL(n int) string { return s.Envoys[n%len(s.Envoys)].URL }
