package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"envoy-rls/internal/testenv"
)

func TestDemoShowsLimitsAndBothFailureModes(t *testing.T) {
	var out strings.Builder
	play(t, &out, testenv.StackOptions{})

	assert.Regexp(t, `bursts of 20\n ( 200){20}`, out.String())
	assert.Regexp(t, `reports a minute\n ( 200){10}.* 429`, out.String())
	assert.Regexp(t, `logins a minute\n ( 200){5}( 429){2}\n`, out.String())
	assert.Regexp(t, `half of her 20\n ( 200){10}.* 429`, out.String())
	assert.Regexp(t, `fails closed\n ( 429){5}\n  Retry-After: 1\n`, out.String())
	assert.Regexp(t, `limited again\n ( 200){20}`, out.String())
}
