package envoyconfig

import (
	"cmp"
	"maps"
	"slices"
	"time"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	quotav3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/rate_limit_quota/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/anypb"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/offline/envoyconfig/protoyaml"
	"envoy-rls/internal/offline/explain"
)

// quotaFilters follows a quota filter. Its matchers, and not the routes, say which buckets it reports.
func (r *reader) quotaFilters(item *hcmv3.HttpFilter, p *proxy) {
	for _, config := range protoyaml.Within[*quotav3.RateLimitQuotaFilterConfig](r.Decoder, item.GetTypedConfig()) {
		send := r.filter(config, config.GetDomain())
		r.checkGRPC(config.GetRlqsServer(), p)
		r.checkQuotaSwitches(config)
		r.unchecked("which requests the quota filter's matchers take")
		for _, settings := range protoyaml.Within[*quotav3.RateLimitQuotaBucketSettings](r.Decoder, item.GetTypedConfig()) {
			r.checkBucketSettings(settings)
			if builder := settings.GetBucketIdBuilder(); builder != nil { // Without an ID, Envoy decides alone.
				r.bucket(builder).sendBy(send)
			}
		}
	}
}

func (r *reader) bucket(builder *quotav3.RateLimitQuotaBucketSettings_BucketIdBuilder) *Descriptor {
	return r.descriptorAt(builder, func(d *Descriptor) {
		var entries []entry
		values := builder.GetBucketIdBuilder()
		d.Bucket, d.Headers = true, map[string]string{}
		for _, key := range slices.Sorted(maps.Keys(values)) {
			input := values[key].GetCustomValue()
			entries = append(entries, entry{Part: explain.Part{Entry: limits.Entry{Key: key, Value: values[key].GetStringValue()}, Open: input != nil}})
			if header := r.headerOfInput(input); header != "" {
				d.Headers[key] = header
				r.doubts.note(r.Node(input), misnamed(header, r.At(input)))
			}
		}
		d.Shapes = shapes(entries)
	})
}

// Envoy's quota filter implements only a part of its API. The findings below hold for Envoy 1.40, and are tested on it.

const reportingInterval = 5 * time.Second

func (r *reader) checkQuotaSwitches(config *quotav3.RateLimitQuotaFilterConfig) {
	const advice = "to try limits without refusing, use shadow_mode in the rules"
	if config.GetFilterEnabled() != nil {
		r.warnf(r.At(config, "filter_enabled"), "the quota filter ignores filter_enabled, and limits every request; %s", advice)
	}
	if config.GetFilterEnforced() != nil {
		r.warnf(r.At(config, "filter_enforced"), "the quota filter ignores filter_enforced, and limits every request; %s", advice)
	}
}

func (r *reader) checkBucketSettings(settings *quotav3.RateLimitQuotaBucketSettings) {
	if interval := settings.GetReportingInterval(); interval != nil && interval.AsDuration() != reportingInterval {
		r.warnf(r.At(settings, "reporting_interval"), "Envoy ignores reporting_interval, and reports every %s, not every %s; write %[1]s",
			reportingInterval, interval.AsDuration())
	}
	unassigned, expired := settings.GetNoAssignmentBehavior(), settings.GetExpiredAssignmentBehavior()
	if fallback := unassigned.GetFallbackRateLimit(); fallback.GetTokenBucket() != nil {
		r.errorf(r.At(fallback, "token_bucket"), "a token_bucket in no_assignment_behavior crashes Envoy at a bucket's second request "+
			"without an assignment, as when the service is down; use blanket_rule")
	}
	for _, fallback := range []*typev3.RateLimitStrategy{unassigned.GetFallbackRateLimit(), expired.GetFallbackRateLimit()} {
		if fallback.GetRequestsPerTimeUnit() != nil {
			r.warnf(r.At(fallback, "requests_per_time_unit"), "Envoy does not implement requests_per_time_unit, so this fallback "+
				"lets every request pass; use blanket_rule")
		}
	}
	if expired.GetReuseLastAssignment() != nil {
		r.warnf(r.At(expired, "reuse_last_assignment"), "Envoy ignores reuse_last_assignment, and goes by no_assignment_behavior "+
			"as soon as an assignment expires; use fallback_rate_limit")
	}
}

// checkQuotaPerRoute is given an entry of typed_per_filter_config.
func (r *reader) checkQuotaPerRoute(packed *anypb.Any) {
	const advice = "the quota filter has no configuration for a route; tell routes apart in its bucket_matchers, as by :path"
	wrapper := protoyaml.Unpack[*routev3.FilterConfig](r.Decoder, packed)
	switch typeName := cmp.Or(wrapper.GetConfig(), packed).GetTypeUrl(); {
	case typeName == quotaFilterType:
		r.errorf(r.At(packed), "Envoy refuses a RateLimitQuotaFilterConfig here, since %s", advice)
	case typeName == quotaOverrideType && wrapper.GetIsOptional():
		r.warnf(r.At(packed), "Envoy ignores this RateLimitQuotaOverride, since %s", advice)
	case typeName == quotaOverrideType:
		r.errorf(r.At(packed), "Envoy refuses a RateLimitQuotaOverride here, since %s", advice)
	}
}
