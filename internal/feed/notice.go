package feed

// Notice says that a call could not give a domain's limits all that they need, so some are not enforced as written.
type Notice struct {
	Domain string
	Lacks  Setup // comes from the rules, never from the call
	Authz  bool  // the call came by the authorization API
}

// Summary says what is wrong, in a phrase.
func (n Notice) Summary() string {
	if n.Authz {
		return "Some limits need more than Envoy sends by the authorization API"
	}
	return "An Envoy's configuration is out of date"
}

// Advice says what follows from that, and what to do.
func (n Notice) Advice() string {
	const effect = "An attribute that is not sent counts as missing. Without a request's end, estimates are charged and in_flight is skipped. "
	if n.Authz {
		return effect + "Run envoy-rls generate --via authz, which names each limit that needs the rate limit API."
	}
	return effect + "Run envoy-rls generate again, and apply what it prints."
}
