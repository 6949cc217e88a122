package testenv

import (
	"os"
	"strconv"
)

// Redis is a Redis server that saves nothing to disk.
type Redis struct {
	*Process
	Addr string // host:port
	Port int
	URL  string // redis://host:port

	args []string
}

// RedisProgram returns the server that tests run: the Redis or Valkey binary
// named by $REDIS_SERVER, else redis-server.
func RedisProgram(tb TB) string {
	tb.Helper()
	if path := os.Getenv("REDIS_SERVER"); path != "" {
		return path
	}
	return Program(tb, "redis-server")
}

// StartRedis starts a server and waits until it accepts connections. args are
// further settings, such as "--maxmemory", "2mb", and win over the defaults.
func StartRedis(tb TB, args ...string) *Redis {
	tb.Helper()
	port := FreePort(tb)
	r := &Redis{
		Addr: loopback(port),
		Port: port,
		URL:  "redis://" + loopback(port),
		args: append([]string{
			"--bind", "127.0.0.1", "--port", strconv.Itoa(port),
			"--dir", tb.TempDir(), "--save", "", "--appendonly", "no",
		}, args...),
	}
	r.start(tb)
	return r
}

// Restart kills the server if it runs and starts an empty one on the same port.
func (r *Redis) Restart() {
	r.tb.Helper()
	r.Kill()
	r.start(r.tb)
}

func (r *Redis) start(tb TB) {
	tb.Helper()
	r.Process = Start(tb, RedisProgram(tb), r.args...)
	r.AwaitOutput("Ready to accept connections")
}
