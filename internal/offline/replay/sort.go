package replay

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxLine is the length of the longest line, in bytes.
const maxLine = 16 << 20

// inOrder hands the requests of all logs to each, in order of time. Envoy writes a line when a request ends, so a request
// waits until every log has gone a window past its start. One that comes after its turn is left out: deciding it at a later
// instant would make up a burst.
func inOrder(ctx context.Context, logs []Log, p *parser, window time.Duration, each func(*request)) (late lateness, err error) {
	var (
		open    queue[*source] // the one that is furthest behind is read next
		waiting = slots{byEnd: map[int64]*slot{}}
		clock   time.Time
	)
	hand := func(q *request) {
		clock = q.at
		each(q)
	}
	release := func(until int64) {
		for more := true; more && ctx.Err() == nil; {
			more = waiting.popSlot(until, hand)
		}
	}
	for _, log := range logs {
		s, err := newSource(log, p.text)
		if err != nil {
			return late, err
		}
		open.push(0, s)
	}
	for s, _, ok := open.pop(math.MaxInt64); ok; s, _, ok = open.pop(math.MaxInt64) {
		release(s.reached - window.Microseconds())
		q, err := s.next(ctx, p)
		if err != nil {
			return late, err
		}
		if q == nil {
			continue
		}
		if q.at.Before(clock) {
			late.lines, late.most = late.lines+1, max(late.most, time.UnixMicro(s.reached).Sub(q.at))
		} else {
			waiting.push(q)
		}
		open.push(s.reached, s)
	}
	release(math.MaxInt64)
	return late, ctx.Err()
}

// lateness is the lines that came after their turn.
type lateness struct {
	lines int64
	most  time.Duration // behind their log
}

func (l lateness) notes(window time.Duration) []string {
	if l.lines == 0 {
		return nil
	}
	return []string{fmt.Sprintf("skipped %s more than %v out of order; --window %v would take all. Give each Envoy's log as a file of its own",
		counted(l.lines, "line"), window, l.most.Truncate(time.Second)+time.Second)}
}

// source is a log that is being read. Its times are in microseconds since the epoch.
type source struct {
	name     string
	scanner  *bufio.Scanner
	line     int
	wrapping unwrapper

	last    int64 // of the last request
	reached int64 // by two requests in a row, so that one wild time does not make all that follow it late
}

func newSource(log Log, format *TextFormat) (*source, error) {
	buffered := bufio.NewReaderSize(log, 64<<10)
	var text io.Reader = buffered
	magic, err := buffered.Peek(2)
	if bytes.Equal(magic, []byte{0x1f, 0x8b}) {
		text, err = gzip.NewReader(buffered)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("%s: %w", log.Name, err)
	}
	scanner := bufio.NewScanner(transform.NewReader(text, unicode.BOMOverride(transform.Nop)))
	scanner.Buffer(nil, maxLine)
	wrapping := unwrapper{ownTimes: format != nil && format.ownTimes, partial: map[string][]byte{}}
	return &source{name: log.Name, scanner: scanner, wrapping: wrapping}, nil
}

// next returns the next request, or nil at the end of the log.
func (s *source) next(ctx context.Context, p *parser) (*request, error) {
	for ctx.Err() == nil {
		text, more := s.nextLine()
		if !more {
			break
		}
		q := p.parse(text)
		if q == nil {
			continue
		}
		// kubectl prints one pod after another, so such a log is sorted whole. The kubelet keeps each pod's small.
		if !s.wrapping.podNamed {
			at := q.at.UnixMicro()
			s.reached, s.last = max(s.reached, min(s.last, at)), at
		}
		return q, nil
	}
	switch err := s.scanner.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return nil, fmt.Errorf("%s:%d: the line is longer than %d MiB; a log has one request on each line", s.name, s.line+1, maxLine>>20)
	case err != nil:
		return nil, fmt.Errorf("%s: after line %d: %w", s.name, s.line, err)
	default:
		return nil, ctx.Err()
	}
}

func (s *source) nextLine() (text []byte, more bool) {
	if !s.scanner.Scan() {
		return s.wrapping.unfinished()
	}
	s.line++
	return s.wrapping.unwrap(s.scanner.Bytes()), true
}
