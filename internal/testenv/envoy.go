package testenv

import (
	"net/netip"
	"os"

	"go.yaml.in/yaml/v3"
)

// Hosts maps the host names in an Envoy configuration to the loopback
// addresses (host:port) that stand in for them, as DNS would.
type Hosts map[string][]string

// Envoy is an Envoy proxy with one worker.
type Envoy struct {
	*Process
	URL      string            // http://host:port of the first listener
	URLs     map[string]string // of every listener, by its name
	AdminURL string
}

// StartEnvoy runs Envoy on a bootstrap configuration, given as YAML text, and
// waits until it is ready. Access logs sent to stdout show in Output.
//
// The configuration is first moved to loopback, so a file written for users
// runs as it is. Static listeners and the admin interface get free ports. An
// endpoint is replaced by its addresses in hosts; one that is neither there nor
// on loopback fails the test.
func StartEnvoy(tb TB, config string, hosts Hosts) *Envoy {
	tb.Helper()
	var b bootstrap
	must(tb, yaml.Unmarshal([]byte(config), &b))

	e := &Envoy{URLs: map[string]string{}}
	e.AdminURL = b.Admin.Address.moveToFreePort(tb)
	for _, l := range b.Static.Listeners {
		e.URLs[l.Name] = l.Address.moveToFreePort(tb)
		if e.URL == "" {
			e.URL = e.URLs[l.Name]
		}
	}
	for _, c := range b.Static.Clusters {
		c.resolve(tb, hosts)
	}
	moved, err := yaml.Marshal(b)
	must(tb, err)

	e.Process = Start(tb, envoyProgram(tb),
		"--config-path", TempFile(tb, "envoy.yaml", string(moved)),
		"--disable-hot-restart", "--concurrency", "1",
		"--log-level", "warn", "--file-flush-interval-msec", "50")
	e.AwaitOK(e.AdminURL + "/ready")
	return e
}

// envoyProgram is $ENVOY if that is set, so that tests can try another release.
func envoyProgram(tb TB) string {
	if path := os.Getenv("ENVOY"); path != "" {
		return path
	}
	return Program(tb, "envoy")
}

// These types name the parts of a bootstrap that hold addresses. All other
// fields pass through in Rest.
type (
	rest = map[string]yaml.Node

	bootstrap struct {
		Admin  listener `yaml:"admin"`
		Static struct {
			Listeners []*listener `yaml:"listeners"`
			Clusters  []*cluster  `yaml:"clusters"`
			Rest      rest        `yaml:",inline"`
		} `yaml:"static_resources"`
		Rest rest `yaml:",inline"`
	}
	listener struct {
		Name    string  `yaml:"name,omitempty"`
		Address address `yaml:"address"`
		Rest    rest    `yaml:",inline"`
	}
	cluster struct {
		Type       string `yaml:"type,omitempty"`
		Assignment struct {
			Localities []*locality `yaml:"endpoints"`
			Rest       rest        `yaml:",inline"`
		} `yaml:"load_assignment,omitempty"`
		Rest rest `yaml:",inline"`
	}
	locality struct {
		Members []member `yaml:"lb_endpoints"`
		Rest    rest     `yaml:",inline"`
	}
	member struct {
		Endpoint listener `yaml:"endpoint"`
		Rest     rest     `yaml:",inline"`
	}
	address struct {
		Socket socket `yaml:"socket_address,omitempty"`
		Rest   rest   `yaml:",inline"`
	}
	socket struct {
		Host string `yaml:"address"`
		Port int    `yaml:"port_value"`
	}
)

// moveToFreePort returns the new address as a URL.
func (a *address) moveToFreePort(tb TB) string {
	tb.Helper()
	a.Socket = socket{Host: "127.0.0.1", Port: FreePort(tb)}
	return "http://" + loopback(a.Socket.Port)
}

func (c *cluster) resolve(tb TB, hosts Hosts) {
	tb.Helper()
	for _, l := range c.Assignment.Localities {
		c.Type = "STATIC"
		var members []member
		for _, m := range l.Members {
			for _, s := range hosts.resolve(tb, m.Endpoint.Address.Socket) {
				m.Endpoint.Address.Socket = s
				members = append(members, m)
			}
		}
		l.Members = members
	}
}

func (h Hosts) resolve(tb TB, s socket) []socket {
	tb.Helper()
	addrs, known := h[s.Host]
	if !known {
		const unixSocket = ""
		if ip, _ := netip.ParseAddr(s.Host); !ip.IsLoopback() && s.Host != unixSocket {
			tb.Fatalf("Envoy's endpoint %s is not on loopback: give it an address in Hosts", s.Host)
		}
		return []socket{s}
	}
	sockets := make([]socket, len(addrs))
	for i, addr := range addrs {
		parsed, err := netip.ParseAddrPort(addr)
		must(tb, err)
		sockets[i] = socket{Host: parsed.Addr().String(), Port: int(parsed.Port())}
	}
	return sockets
}
