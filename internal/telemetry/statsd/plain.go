package statsd

import (
	"bufio"
	"context"
	"fmt"
	"iter"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"

	"envoy-rls/internal/telemetry/refstats"
)

// maxPacket keeps a datagram within an Ethernet frame.
const maxPacket = 1432

type plain struct {
	network, address string
	suffix           string // the tags, which end each name
}

// Plain returns a sink for StatsD over "tcp" or "udp". Tags become part of each name, as .__key=value.
func Plain(network, address string, tags map[string]string) (Sink, error) {
	if network = strings.ToLower(network); network != "tcp" && network != "udp" {
		return nil, fmt.Errorf("StatsD protocol %q: want tcp or udp", network)
	}
	sink := &plain{network: network, address: address}
	for key, value := range cleanTags(tags) {
		sink.suffix += ".__" + key + "=" + value
	}
	return sink, nil
}

// cleanTags yields the tags in order, as envoyproxy/ratelimit spells them.
func cleanTags(tags map[string]string) iter.Seq2[string, string] {
	separators := strings.NewReplacer(".", "_", ":", "_", "|", "_")
	return func(yield func(key, value string) bool) {
		for _, key := range slices.Sorted(maps.Keys(tags)) {
			if key != "" && tags[key] != "" && !yield(key, separators.Replace(tags[key])) {
				return
			}
		}
	}
}

// flush connects anew each time, so it never writes counts into a connection that the server has left.
func (p *plain) flush(ctx context.Context, read func() refstats.Changes) error {
	conn, err := new(net.Dialer).DialContext(ctx, p.network, p.address)
	if err != nil {
		return err
	}
	defer conn.Close()
	deadline, _ := ctx.Deadline()
	if err := conn.SetDeadline(deadline); err != nil {
		return err
	}
	packet := bufio.NewWriterSize(conn, maxPacket)
	for _, line := range p.lines(read()) {
		if len(line) > packet.Available() {
			_ = packet.Flush() // The last Flush repeats any error.
		}
		_, _ = packet.Write([]byte(line))
	}
	return packet.Flush()
}

func (p *plain) lines(changes refstats.Changes) (lines []string) {
	for name, rise := range changes.Counters {
		if rise > 0 {
			lines = append(lines, fmt.Sprintf("%s%s:%d|c\n", name, p.suffix, rise))
		}
	}
	step, rate := oneIn(changes.Calls()), ""
	if step > 1 {
		rate = "|@" + strconv.FormatFloat(1/float64(step), 'f', -1, 64)
	}
	unsent := step / 2 // Each sample is the middle one of the calls that it stands for.
	for _, t := range changes.ResponseTimes {
		for unsent += t.Calls; unsent >= step; unsent -= step {
			lines = append(lines, fmt.Sprintf("%s%s:%d|ms%s\n", refstats.ResponseTime, p.suffix, t.Milliseconds, rate))
		}
	}
	return lines
}
