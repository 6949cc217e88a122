package engine

import (
	"time"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/table"
)

// InForce returns the rules and the tables that a call would meet now.
func (e *Engine) InForce() (*limits.RuleSet, table.View) { return e.Rules(), e.Tables().At(time.Now()) }
