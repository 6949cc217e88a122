package ruletest

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"envoy-rls/internal/config"
	"envoy-rls/internal/config/yamlfile"
	"envoy-rls/internal/engine"
	"envoy-rls/internal/limits"
)

// Parse reads a test file. The result is nil if any problem is an error.
func Parse(file config.File) (*File, config.Problems) {
	p := new(parser)
	f := p.file(p.Documents(file))
	if p.Failed() {
		f = nil
	}
	return f, p.Problems()
}

type parser struct {
	yamlfile.Reader
	work int // descriptors sent by the steps so far
}

// story is what a step takes from its test, and from the steps before it.
type story struct {
	domain    string
	timeout   time.Duration
	now       time.Time // of the last call
	begun     bool
	redisDown bool
}

func (p *parser) file(documents []yamlfile.Node) *File {
	if len(documents) == 0 {
		return nil
	}
	for _, extra := range documents[1:] {
		extra.Errorf("a test file is one YAML document; move this one to a file of its own")
	}
	m := documents[0].Map()
	if m.Get("descriptors").Written() || m.Get("limits").Written() {
		m.Errorf("this is a rule file; a test file has the keys rules, domain and tests")
		return nil
	}
	m.Allow("rules", "domain", "tables", "tests")
	tables := readTables(m.Get("tables"))
	f := &File{Rules: m.Get("rules").Text()}
	for _, item := range filled(m.Require("tests")) {
		t := p.test(item.Map(), m.Get("domain").Text())
		t.tables = tables
		f.Tests = append(f.Tests, t)
	}
	return f
}

func filled(list yamlfile.Node) []yamlfile.Node {
	items := list.List()
	if list.IsList() && len(items) == 0 {
		list.Errorf("%s is empty", list.Name())
	}
	return items
}

func (p *parser) test(m *yamlfile.Map, domain string) Test {
	m.Allow("name", "domain", "replicas", "timeout", "steps")
	t := Test{Name: m.Require("name").Text(), Source: m.Source(), replicas: max(int(m.Get("replicas").Uint(1, MaxReplicas)), 1)}
	if domain == "" || m.Get("domain").Written() {
		domain = m.Require("domain").Text()
	}
	s := &story{domain: domain, timeout: m.Get("timeout").Duration(), now: start}
	steps := filled(m.Require("steps"))
	for i, item := range steps {
		fields := item.Map()
		t.steps = append(t.steps, p.step(fields, s))
		if i == len(steps)-1 && fields.Lacks("expect") {
			item.Errorf("the last step of a test must have an expect, or it shows nothing")
		}
	}
	return t
}

func (p *parser) step(m *yamlfile.Map, s *story) step {
	m.Allow("at", "after", "redis", "call", "cost", "times", "every", "response", "expect")
	st := step{source: m.Source(), times: max(int(m.Get("times").Uint(1, MaxTimes)), 1), every: m.Get("every").Duration()}
	if st.every > 0 && m.Lacks("times") {
		m.Get("every").Errorf("every needs times, to say how many calls there are")
	}
	st.at = s.advance(m, st.times, st.every)
	if state := yamlfile.Choice(m.Get("redis"), []word{"up", "down"}); state != "" {
		s.redisDown = state == "down"
	}
	st.redisDown, st.response = s.redisDown, readResponse(m.Get("response"))
	st.call = limits.Call{
		Domain: s.domain, Timeout: s.timeout, Descriptors: descriptors(m.Require("call")), Cost: requestCost(m.Get("cost")),
	}
	before := p.work
	if p.work += st.times * len(st.call.Descriptors); before <= MaxWork && p.work > MaxWork {
		m.Errorf("with this step the file sends more than %d descriptors; use a cost in place of many calls", MaxWork)
	}
	st.expect = expectations(m.Get("expect"))
	st.unmatched = slices.ContainsFunc(st.expect, func(e expectation) bool { return e.fact == matchedFact && e.want == "false" })
	return st
}

// word is a choice that is no more than its name.
type word string

func (w word) String() string { return string(w) }

// advance moves the clock to a step's last call, and returns the time of its first.
func (s *story) advance(m *yamlfile.Map, times int, every time.Duration) time.Time {
	first := s.now.Add(m.Get("after").Duration())
	if at := m.Get("at"); at.Given() {
		var err error
		switch first, err = time.Parse(time.RFC3339, at.Text()); {
		case m.Get("after").Given():
			at.Errorf("a step takes at or after, not both")
			return s.now
		case err != nil:
			at.Errorf("at must be a time such as 2024-01-31T23:59:00Z, not %.80q; for a wait write after", at.Text())
			return s.now
		case s.begun && first.Before(s.now):
			at.Errorf("at is before the last call, which was at %s", s.now.Format(time.RFC3339Nano))
		}
	}
	if first.Before(earliest) || float64(times-1)*float64(every) > float64(latest.Sub(first)) {
		m.Errorf("the clock must stay within the years %d to %d", earliest.Year(), latest.Year()-1)
		return s.now
	}
	s.now, s.begun = first.Add(time.Duration(times-1)*every), true
	return first
}

func requestCost(n yamlfile.Node) uint64 {
	if n.Text() == "0" {
		n.Errorf("Envoy's cost of 0 for a whole call means 1; for a look write call: {descriptor: DESC, cost: 0}")
		return 0
	}
	return n.Uint(1, math.MaxUint32)
}

// descriptors reads one descriptor, or a list of them.
func descriptors(call yamlfile.Node) (all []limits.Descriptor) {
	items := []yamlfile.Node{call}
	if call.IsList() || !call.Given() {
		items = filled(call)
	}
	if len(items) > limits.MaxDescriptors {
		call.Errorf("a call holds at most %d descriptors", limits.MaxDescriptors)
	}
	for _, text := range items {
		var d limits.Descriptor
		if text.IsMap() {
			m := text.Map()
			m.Allow("descriptor", "cost", "refund")
			text = m.Require("descriptor")
			d = limits.Descriptor{Cost: m.Get("cost").Uint(0, math.MaxUint64), OwnCost: m.Get("cost").Given(), Refund: m.Get("refund").Bool()}
		}
		var err error
		if d.Entries, err = limits.ParseEntries(text.Text()); err != nil && text.Given() {
			text.Errorf("%v", err)
		}
		all = append(all, d)
	}
	return all
}

func expectations(n yamlfile.Node) (all []expectation) {
	m := n.Map()
	var names []string
	for _, f := range facts {
		names = append(names, f.name)
		if m.Get(f.name).Written() {
			field := m.Require(f.name)
			all = append(all, expectation{field.Source(), f.name, f.kind.read(field)})
		}
	}
	m.Allow(names...)
	if n.IsMap() && len(m.Fields) == 0 {
		n.Errorf("expect is empty; it takes %s", strings.Join(names, ", "))
	}
	return all
}

var reasons = []word{
	word(engine.OverLimit), word(engine.Cooldown), word(engine.ShadowRefusal), word(engine.BackendFailure),
	word(engine.TooManyHeld), none,
}

// read returns what a test wrote, in the form in which a fact of this kind is given.
func (k factKind) read(n yamlfile.Node) string {
	switch {
	case k == countFact, k == amountFact && n.Text() != none:
		return strconv.FormatUint(n.Uint(0, limits.MaxAmount), 10)
	case k == durationFact && n.Text() != none:
		return duration(n.Duration())
	case k == reasonFact:
		return string(yamlfile.Choice(n, reasons))
	case k == boolFact:
		return strconv.FormatBool(n.Bool())
	default:
		return n.Text()
	}
}
