package cli

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestWrongIAMSettingsAreNamed(t *testing.T) {
	const aws = "--redis-aws-iam-auth --redis-aws-iam-cache-name=limits --redis-aws-iam-user-id=u1 "
	for flags, want := range map[string]string{
		"--redis-aws-iam-auth":                                      "needs --redis-aws-iam-cache-name",
		aws + "--redis-aws-iam-cache-name=a.invalid":                "and not its host",
		aws + "--redis-aws-iam-user-id=":                            "needs --redis-aws-iam-user-id",
		aws + "--redis-aws-iam-serverless --redis-aws-iam-memorydb": "are both true",
		aws + "--redis-gcp-iam-auth":                                "are both true",
		aws + "--redis-auth=s3cret":                                 "give Redis no password",
		"--redis-gcp-iam-auth --redis-password-file=password":       "give Redis no password",
	} {
		// The rules are missing too, so not even a wrong answer here could start a cloud's library.
		got := run(t, strings.Fields("serve --config= --redis=127.0.0.1:1 "+flags)...)
		assert.Equal(t, exitMisuse, got.code, flags)
		assert.Contains(t, got.stderr, want, flags)
	}
}
