package replay

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/valyala/fastjson"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/policy"
)

// Format says how a line becomes a call. Its other strings name fields of the line.
type Format struct {
	// A domain with a list needs no Descriptors. For a tree they then come from the service's dynamic metadata, and Domain, if set, picks the calls to replay.
	Domain      string
	Descriptors []Template

	Text *TextFormat // nil for JSON
	TCP  bool        // replay the lines of connections, and not those of requests

	Time       string
	Cost       string // optional
	Duration   string // in milliseconds; read only for a call that reserves
	SettleCost string // optional, and likewise
}

// request is one line: the call that Envoy makes when the request starts, and how the request ended.
type request struct {
	at   time.Time
	call limits.Call

	reserves   bool // by a descriptor for a tree; the rest is set only then, or with a response
	duration   time.Duration
	settleCost uint64
	hasSettle  bool             // the line has a settleCost
	response   *policy.Response // of a request to a list
}

// parser reads lines, and keeps count of those that it cannot use.
type parser struct {
	json    fastjson.Parser
	text    *TextFormat
	arena   fastjson.Arena
	fields  fields
	lines   Lines
	request request

	domain                           string
	attributes                       *attributeReader // nil unless the domain has a list
	templates                        []boundTemplate
	time, cost, duration, settleCost *field // nil if not asked for

	connections connections
	tcp         bool

	hasMetadata, reserves bool // some line does
	noCost                int64
	notJSON, notTime      string // the first of each, cut short
	likelyFormat          string // a default one that some line of notJSON has
}

func newParser(f Format) *parser {
	p := &parser{domain: f.Domain, text: f.Text, connections: newConnections(), tcp: f.TCP}
	p.time, p.cost, p.settleCost = p.fields.want(f.Time), p.fields.want(f.Cost), p.fields.want(f.SettleCost)
	p.duration = &field{name: f.Duration}
	for _, t := range f.Descriptors {
		p.templates = append(p.templates, t.bind(&p.fields))
	}
	return p
}

// parse returns nil for a line that makes no call. The request and its slices are used again for the next line.
func (p *parser) parse(text []byte) *request {
	if text = bytes.TrimSpace(text); len(text) == 0 {
		return nil
	}
	p.lines.Read++
	line := p.object(text)
	if line == nil {
		p.noteUnread(text)
		return nil
	}
	p.fields.read(line)
	at, ok := parseTime(p.time.value)
	if !ok {
		if p.lines.NoTime++; p.notTime == "" && p.time.value != nil {
			p.notTime = excerpt(p.time.value)
		}
		return nil
	}
	if (p.attributes != nil || len(p.templates) > 0) && p.connections.has(line) != p.tcp {
		p.lines.OtherProtocol++
		return nil
	}
	q := &p.request
	*q = request{at: at, call: p.callOf(line)}
	if len(q.call.Descriptors) == 0 {
		p.lines.NoDescriptors++
		return nil
	}
	if p.cost != nil {
		p.setCost(&q.call)
	}
	if p.attributes != nil && p.attributes.reserves {
		q.response = p.attributes.response(line)
	}
	q.reserves = slices.ContainsFunc(q.call.Descriptors, mayReserve)
	if q.reserves || q.response != nil {
		p.setEnd(q, line)
	}
	return q
}

func (p *parser) object(text []byte) *fastjson.Value {
	if p.text != nil {
		p.arena.Reset()
		return p.text.read(text, &p.arena)
	}
	if text[0] != '{' {
		return nil
	}
	line, _ := p.json.ParseBytes(text) // nil after an error
	return line
}

func (p *parser) noteUnread(text []byte) {
	p.lines.NotJSON++
	if p.notJSON == "" {
		p.notJSON = excerpt(text)
	}
	if p.likelyFormat == "" && p.lines.NotJSON <= sampleLines {
		p.likelyFormat = formatOf(text)
	}
}

// formatAdvice is for a log of which no line could be read.
func (p *parser) formatAdvice() string {
	if p.likelyFormat != "" {
		return "give --log-format " + p.likelyFormat
	}
	return "give --log-format with the format string of Envoy's access log, or json"
}

func (p *parser) callOf(line *fastjson.Value) limits.Call {
	if p.attributes != nil {
		return limits.Call{Domain: p.domain, Descriptors: fill(append(p.request.call.Descriptors[:0], p.attributes.request(line)), p.templates)}
	}
	if len(p.templates) > 0 {
		return limits.Call{Domain: p.domain, Descriptors: fill(p.request.call.Descriptors[:0], p.templates)}
	}
	metadata := findMetadata(line)
	p.hasMetadata = p.hasMetadata || metadata != nil
	return echoedCall(metadata, p.domain)
}

func (p *parser) setCost(call *limits.Call) {
	cost, ok := parseAmount(p.cost.value)
	if !ok {
		p.noCost++
		return
	}
	if call.Cost = uint64(cost); call.Cost > 0 {
		return
	}
	for i := range call.Descriptors { // A call's cost of 0 would mean 1.
		call.Descriptors[i].OwnCost = true
	}
}

func mayReserve(d limits.Descriptor) bool {
	return len(d.Entries) > 0 && d.Entries[len(d.Entries)-1].Key == limits.ReserveKey
}

func (p *parser) setEnd(q *request, line *fastjson.Value) {
	p.reserves = true
	p.duration.read(line)
	millis, _ := parseAmount(p.duration.value)
	q.duration = time.Duration(min(millis*float64(time.Millisecond), float64(limits.MaxPeriod)))
	if p.settleCost != nil {
		cost, ok := parseAmount(p.settleCost.value)
		q.settleCost, q.hasSettle = uint64(cost), ok
	}
}

// verify says, once all lines are read, whether they were of the kind that the format describes.
func (p *parser) verify() error {
	objects := p.lines.Read - p.lines.NotJSON
	switch absent := p.fields.firstAbsent(); {
	case p.lines.Read == 0:
		return errors.New("the log is empty")
	case objects == 0 && p.text != nil:
		return fmt.Errorf("no line has the format of --log-format; the first is %q; %s", p.notJSON, p.formatAdvice())
	case objects == 0, p.likelyFormat != "" && p.lines.NoTime == objects: // The proxy's own messages may be JSON.
		return fmt.Errorf("no line is a JSON object, as Envoy's json_format writes them; the first is %q; %s", p.notJSON, p.formatAdvice())
	case absent != nil:
		return p.fields.lack(absent)
	case p.lines.NoTime == objects:
		return fmt.Errorf("no line has an RFC 3339 or Unix time in the field %q; the first has %q", p.time.name, p.notTime)
	case p.lines.NoTime+p.lines.OtherProtocol == objects && p.tcp:
		return errors.New("no line is that of a TCP connection, so leave out --tcp")
	case p.lines.NoTime+p.lines.OtherProtocol == objects:
		return errors.New("every line is that of a TCP connection; to replay those, as the network filter counts them, give --tcp")
	case p.attributes != nil && len(p.attributes.given) == 0 && len(p.attributes.found) > 0 && len(p.attributes.lacking()) == len(p.attributes.found):
		return fmt.Errorf("no line has a field for any attribute, so say with --descriptor how to make them from %s", p.fields.list())
	case p.attributes == nil && len(p.templates) == 0 && !p.hasMetadata:
		return fmt.Errorf("no line has the service's dynamic metadata, so say with --descriptor how to make descriptors from %s. "+
			"For a limits: list, --domain is enough", p.fields.list())
	case p.reserves && !p.duration.present:
		return fmt.Errorf("a reservation is settled when its request ends, so give --duration: %w", p.fields.lack(p.duration))
	default:
		return nil
	}
}

func (p *parser) notes() []string {
	notes := []string{}
	note := func(applies bool, format string, args ...any) {
		if applies {
			notes = append(notes, fmt.Sprintf(format, args...))
		}
	}
	l := p.lines
	note(l.NotJSON > 0 && p.text == nil, "skipped %s without JSON, such as %q", counted(l.NotJSON, "line"), p.notJSON)
	note(l.NotJSON > 0 && p.text != nil, "skipped %s of another format, such as %q", counted(l.NotJSON, "line"), p.notJSON)
	note(l.OtherProtocol > 0 && !p.tcp, "skipped %s without an HTTP request, as of TCP connections", counted(l.OtherProtocol, "line"))
	note(l.OtherProtocol > 0 && p.tcp, "skipped %s with an HTTP request", counted(l.OtherProtocol, "line"))
	note(l.NoTime > 0, "skipped %s without a time in the field %q", counted(l.NoTime, "line"), p.time.name)
	ofDomain := ""
	if len(p.templates) == 0 && p.domain != "" {
		ofDomain = fmt.Sprintf(" of the domain %q", p.domain)
	}
	note(l.NoDescriptors > 0, "skipped %s without a descriptor%s", counted(l.NoDescriptors, "line"), ofDomain)
	note(p.noCost > 0, "ignored --cost for %s without a number of 0 or more there", counted(p.noCost, "line"))
	note(p.settleCost != nil && !p.reserves, "ignored --settle-cost, since no descriptor ends in %s", limits.ReserveKey)
	for _, f := range p.fields.wanted {
		note(!f.filled, "the field %q never has a value", f.name)
	}
	if p.attributes != nil {
		notes = append(notes, p.attributes.notes()...)
	}
	return notes
}

func excerpt(text []byte) string { return fmt.Sprintf("%.80s", text) }

// counted gives "1 line" or "2,000 lines".
func counted(n int64, noun string) string {
	return humanize.Comma(n) + " " + english.PluralWord(int(min(n, 2)), noun, "")
}
