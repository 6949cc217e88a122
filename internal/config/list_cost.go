package config

import (
	"regexp"
	"strconv"
	"strings"

	"envoy-rls/internal/config/yamlfile"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/policy"
)

// readCharging reads an item's charge_on, cost and estimate.
func readCharging(m *yamlfile.Map, l *limits.Limit) policy.Charging {
	c := policy.Charging{Statuses: readStatuses(m.Get("charge_on")), Cost: readCost(m.Get("cost"))}
	fixed := c.Cost.Kind == policy.FixedCost
	if estimate := m.Get("estimate"); estimate.Given() {
		c.Cost.Estimate = estimate.Uint(1, limits.MaxAmount)
		if fixed {
			estimate.Errorf("estimate is for a cost that the response gives, such as cost: tokens; remove it")
		}
	}
	switch {
	case l.Algorithm.Traits().Holds && (!fixed || c.Statuses != nil):
		m.Errorf("%s paces requests before they run, so it takes no charge_on and no cost from the response", l.Algorithm)
	case fixed && c.Cost.Fixed == 0:
		l.Cost = 0
	case fixed && l.Amount > 0 && l.Algorithm != 0 && c.Cost.Fixed > l.Capacity():
		m.Get("cost").Warnf("a cost of %d never fits into %d, so every request is refused", c.Cost.Fixed, l.Capacity())
	}
	return c
}

var status = regexp.MustCompile(`^[1-5](\d\d|xx)$`)

// readStatuses takes one status or class of them, or a list.
func readStatuses(n yamlfile.Node) (ranges []policy.StatusRange) {
	if !n.Written() {
		return nil
	}
	for _, item := range oneOrMore(n) {
		text := strings.ToLower(item.Text())
		if !status.MatchString(text) {
			item.Errorf("charge_on takes HTTP statuses, such as [401, 403] or [2xx]; not %.80q", text)
			continue
		}
		first, _ := strconv.Atoi(strings.ReplaceAll(text, "x", "0"))
		last, _ := strconv.Atoi(strings.ReplaceAll(text, "x", "9"))
		ranges = append(ranges, policy.StatusRange{First: first, Last: last})
	}
	return ranges
}

func readCost(n yamlfile.Node) policy.Cost {
	switch {
	case !n.Given():
		return policy.Cost{Fixed: 1}
	case n.IsMap():
		return readMeasuredCost(n.Map())
	case !n.IsList() && strings.EqualFold(n.Text(), "tokens"):
		return policy.Cost{Kind: policy.TokenCost, Prices: policy.Tokens{Input: 1, Output: 1, Cached: 1}}
	case n.IsList() || strings.Trim(n.Text(), "0123456789_") != "":
		n.Errorf("cost takes a whole number, tokens, {response_header: NAME}, or prices such as {input_tokens: 1, output_tokens: 5}")
		return policy.Cost{Fixed: 1}
	default:
		return policy.Cost{Fixed: n.Uint(0, limits.MaxAmount)}
	}
}

func readMeasuredCost(m *yamlfile.Map) policy.Cost {
	prices := []string{"input_tokens", "output_tokens", "cached_tokens"}
	if n := m.Get("estimate"); n.Written() {
		n.Errorf("estimate goes beside cost, not inside it")
	}
	m.Allow(append([]string{"response_header", "estimate"}, prices...)...)
	if m.Get("response_header").Written() {
		refuseKeys(m, "a cost comes either from a header or from tokens", prices)
		return policy.Cost{Kind: policy.HeaderCost, Header: readHeaderName(m.Require("response_header"))}
	}
	price := func(key string, unset uint64) uint64 {
		n := m.Get(key)
		if !n.Given() {
			return unset
		}
		if strings.Contains(n.Text(), ".") {
			n.Errorf("%s must be a whole number; count in a smaller unit, by multiplying all prices and the rate alike", key)
			return unset
		}
		return n.Uint(0, limits.MaxAmount)
	}
	input := price("input_tokens", 1)
	return policy.Cost{
		Kind: policy.TokenCost, Prices: policy.Tokens{Input: input, Output: price("output_tokens", 1), Cached: price("cached_tokens", input)},
	}
}
