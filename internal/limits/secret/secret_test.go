package secret

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestNamed(t *testing.T) {
	for _, name := range []string{
		"api_key", "X-API-Key", "apiKey", "x-goog-api-key", "Authorization", "proxy-authorization", "cookie", "token", "access_token",
		"x-auth-token", "client_secret", "password", "JSESSIONID", "session", "Ocp-Apim-Subscription-Key", "jwt", "authorization_header",
	} {
		assert.True(t, Named(name), name)
	}
	for _, name := range []string{"", "key", "generic_key", "descriptor_key", "user", "tokens", "token_type", "api_key_id", "author", "remote_address"} {
		assert.False(t, Named(name), name)
	}
}

func TestInQuery(t *testing.T) {
	for value, want := range map[string]bool{
		"/a?page=1&api_key=k": true, "/a?key=k": true, "/a?page=token": false, "/token": false, "/a?token=": false, "token=k": false,
	} {
		assert.Equal(t, want, InQuery(value), value)
	}
}

func TestAMaskShowsLittleAndComesBack(t *testing.T) {
	for value, tail := range map[string]string{
		"sk-live-0123456789wxyz": "wxyz", "Basic dXNlcjpwYXNzd29yZA==": "9yZA", "short-secret": "", "": "",
		"0123456789abcdef,'\xff ": "",
	} {
		m := Mask(value)
		assert.Equal(t, tail, m.Tail, value)
		m.Locator = "\x00\xff"
		assert.Regexp(t, `^[\w.:-]+$`, m.String())
		parsed, ok := Parse(m.String())
		require.True(t, ok, m)
		assert.Equal(t, m, parsed)
	}
}

func TestOnlyAStandInPassesForTheValue(t *testing.T) {
	const value, row = "test", "sha256:9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08"
	assert.Equal(t, row, Sum(value).Row())
	for _, text := range []string{row, strings.ToUpper(row), Mask(value).String()} {
		assert.NotEqual(t, Sum(value), Sum(text), "a client may send this")
		m, ok := Parse(text)
		require.True(t, ok, text)
		assert.Equal(t, Sum(value), Sum(m.StandIn()))
		assert.Equal(t, Mask(value).String(), Shown(m.StandIn()))
	}
	for _, text := range []string{value, row[:70], row[:70] + "g", "...:abc", Mask(value).String() + ".a"} {
		_, ok := Parse(text)
		assert.False(t, ok, text)
	}
}
