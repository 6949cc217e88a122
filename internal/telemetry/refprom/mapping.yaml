# From StatsD-style names to Prometheus's, in statsd_exporter's format. Levels below the second key are summed.
mappings:
  - match: '^ratelimit\.service\.rate_limit\.([^.]*)\.([^.]*)\.(total_hits|total_negative_hits|over_limit|near_limit|within_limit|shadow_mode)$'
    match_type: regex
    name: ratelimit_service_rate_limit_$3
    labels: {domain: $1, key1: $2}
  - match: '^ratelimit\.service\.rate_limit\.([^.]*)\.([^.]*)\.([^.]*)\.(?:.*\.)?(total_hits|total_negative_hits|over_limit|near_limit|within_limit|shadow_mode)$'
    match_type: regex
    name: ratelimit_service_rate_limit_$4
    labels: {domain: $1, key1: $2, key2: $3}
  - match: ratelimit.service.call.should_rate_limit.*
    name: ratelimit_service_should_rate_limit_error
    labels: {err_type: $1}
  - match: ratelimit_server.*.total_requests
    name: ratelimit_service_total_requests
    labels: {grpc_method: $1}
  - match: ratelimit_server.*.response_time
    name: ratelimit_service_response_time_seconds
    labels: {grpc_method: $1}
    observer_type: histogram
    scale: 0.001
