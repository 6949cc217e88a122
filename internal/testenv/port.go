package testenv

import (
	"math/rand/v2"
	"net"
	"strconv"
	"syscall"
)

// Ports come from below the range that kernels give to outgoing connections,
// so a port stays free while its server is down.
const (
	firstPort = 11000
	portCount = 20000
)

// FreePort returns a TCP port on 127.0.0.1 that is the test's until it ends,
// whether or not anything listens on it.
//
// The reservation is a UDP socket on the same number: test processes running
// side by side all see it, and the kernel drops it if its owner dies.
func FreePort(tb TB) int {
	tb.Helper()
	for range 1000 {
		port := firstPort + rand.IntN(portCount)
		reservation, err := net.ListenPacket("udp", loopback(port))
		if err != nil {
			continue
		}
		tb.Cleanup(func() { _ = reservation.Close() })
		if bindable(port) {
			return port
		}
	}
	tb.Fatalf("found no free port on 127.0.0.1")
	return 0
}

// FreeAddr is [FreePort] as host:port.
func FreeAddr(tb TB) string {
	tb.Helper()
	return loopback(FreePort(tb))
}

// Listening reports whether addr accepts a TCP connection.
func Listening(addr string) bool {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		return false
	}
	_ = conn.Close()
	return true
}

// bindable holds off forks while it tries the port: a child keeps a copy of
// every socket until it executes, and would keep the port busy meanwhile.
func bindable(port int) bool {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	listener, err := net.Listen("tcp", loopback(port))
	return err == nil && listener.Close() == nil
}

func loopback(port int) string {
	return net.JoinHostPort("127.0.0.1", strconv.Itoa(port))
}
