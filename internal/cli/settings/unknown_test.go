package settings

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func unknown(t *testing.T, environment ...string) []string {
	s := must(t)
	s.WarnOfUnknown(environment)
	return s.Warnings
}

func TestUnknownVariablesThatSeemOursAreNamedWithoutTheirValues(t *testing.T) {
	for name, hint := range map[string]string{
		"REDIS_OF_A_LATER_VERSION": "",
		"RLS_NOTHING_LIKE_IT":      "",
		"RLS_FAILUREMODE":          "; did you mean RLS_FAILURE_MODE?",
		"RLS_REDIS_TIMOUT":         "; did you mean RLS_REDIS_TIMEOUT?",
		"SHADOW_MOD":               "; did you mean SHADOW_MODE?",
	} {
		assert.Equal(t, []string{name + " has no effect: envoy-rls has no such setting" + hint}, unknown(t, name+"=s3cret"))
	}
	assert.Len(t, unknown(t, "REDIS_PORT=6379"), 1, "Kubernetes would have given a URL")
}

func TestOtherVariablesAreLeftAlone(t *testing.T) {
	assert.Empty(t, unknown(t, strings.Fields(`
		REDIS_PORT=tcp://10.0.0.1:6379 REDIS_SERVICE_HOST=10.0.0.1 REDIS_SERVICE_PORT=6379 REDIS_SERVICE_PORT_TCP_REDIS=6379
		REDIS_PORT_6379_TCP=tcp://10.0.0.1:6379 REDIS_PORT_6379_TCP_PROTO=tcp REDIS_PORT_6379_TCP_PORT=6379
		REDIS_MASTER_PORT_6379_TCP_ADDR=10.0.0.1 RLS_SERVICE_HOST=10.0.0.2 RLS_PORT=tcp://10.0.0.2:8081
		STATSD_EXPORTER_PORT=udp://10.0.0.3:9125 STATSD_EXPORTER_PORT_9125_UDP_PROTO=udp
		PATH=/bin HOME=/ HOSTNAME=a HOSTS=a SORT=a LOGNAME=a DEBUG=1 DEBUG_MODE=1 CONFIG_FILE=a GOMAXPROCS=1 RUNTIME_DIRECTORY=/run/a
		GRPC_GO_LOG_SEVERITY_LEVEL=info OTEL_EXPORTER_OTLP_ENDPOINT=a DOG_STATSD_MOGRIFIER_HITS_NAME=a REDIS_VERSION=7
		REDIS_AWS_IAM_AUTH=`)...))
	for _, name := range must(t).knownVariables() {
		assert.Empty(t, unknown(t, name+"=1"))
	}
}
