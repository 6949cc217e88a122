package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"envoy-rls/internal/config"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/offline/generate"
	"envoy-rls/internal/policy"
)

func newGenerateCommand(p Process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "generate --config PATH --for TARGET",
		Short: "Write Envoy's configuration for a domain's limits",
		Long: `Print the configuration with which Envoy sends what a domain's limits: list needs. It holds
no limit, so it changes only when the list needs a new attribute or kind of cost.

  --for envoy          a whole configuration, in front of one application
  --for filters        the HTTP filters and the cluster, to paste into your own
  --for istio          an EnvoyFilter; with --via authz, a provider and an AuthorizationPolicy
  --for helm           the same as values for the chart, with the rules
  --for envoy-gateway  a SecurityPolicy
  --for contour        an ExtensionService, and Contour's globalExtAuth`,
		Example: `  envoy-rls generate --config rules/ --for envoy --listen :10000 --upstream localhost:8000 --service localhost:8081
  envoy-rls generate --config rules/ --for istio --selector istio=ingressgateway | kubectl apply -f -
  envoy-rls generate --config rules/ --for istio --via authz --proxy waypoint --namespace shop`,
		Args: cobra.NoArgs,
	}
	load, flags := addRuleFlags(cmd, p), cmd.Flags()
	path := flags.String("config", "", "the `path` of a rule file, a folder of them or a ConfigMap manifest")
	domain := flags.String("domain", "", "the `name` of the domain, if several have limits")
	var o generate.Options
	flags.StringVar((*string)(&o.Target), "for", "", "the `target`")
	flags.StringVar((*string)(&o.Via), "via", "", "the `API` that Envoy asks by: ratelimit (the default, where the target has it) or authz")
	flags.Var(&o.Service, "service", "envoy-rls's gRPC port (default 127.0.0.1:8081, or in a cluster envoy-rls.envoy-rls.svc.cluster.local:8081)")
	flags.Uint32Var(&o.TrustedHops, "trusted-hops", 0, "the `number` of HTTP proxies in front of Envoy that append to X-Forwarded-For")
	flags.Uint32Var(&o.MaxBody, "max-body", generate.DefaultMaxBody, "the most `bytes` of a request's body that are read for model and tokens")
	flags.Var(&o.Listen, "listen", "where Envoy takes requests (default 0.0.0.0:10000)")
	flags.Var(&o.Upstream, "upstream", "the application behind Envoy")
	flags.Var(&o.Admin, "admin", "Envoy's admin interface (default none)")
	flags.StringVar(&o.JWKS, "jwks", "", "the `file` with the keys by which Envoy verifies tokens, for claims")
	flags.StringVar(&o.JWTIssuer, "jwt-issuer", "", "the `issuer` that tokens must have")
	flags.StringSliceVar(&o.JWTAudiences, "jwt-audience", nil, "the `audiences` of which tokens must have one")
	flags.StringVar(&o.JWTPayload, "jwt-payload", "", "the `payload_in_metadata` of your JWT filter (default payload)")
	flags.StringVar((*string)(&o.Proxy), "proxy", "", "the `kind` of Istio's proxies: gateway (the default), sidecar or waypoint")
	flags.StringVar(&o.Namespace, "namespace", "", "the `namespace` of the proxies, or of the Gateway")
	flags.StringToStringVar(&o.Selector, "selector", nil, "the `labels` of the proxies' pods, as name=value,...")
	flags.StringVar(&o.Gateway, "gateway", "", "the `name` of a Gateway API Gateway, or of a waypoint")
	cmd.RunE = func(*cobra.Command, []string) error {
		if *path == "" {
			return misuse("name the rules with --config")
		}
		if err := errors.Join(o.Validate(), flagsFit(cmd, o.Target)); err != nil {
			return usageError{err}
		}
		loaded, err := load.sound(cmd, *path)
		if err != nil {
			return err
		}
		chosen, err := listedDomain(loaded.Rules, *domain)
		if err != nil {
			return err
		}
		if o.Target == generate.Helm {
			if o.RuleFiles, err = chartRules(*path, loaded.Rules); err != nil {
				return err
			}
		}
		text, err := generate.Generate(chosen, o)
		if err != nil {
			return err
		}
		_, err = io.WriteString(cmd.OutOrStdout(), text)
		return err
	}
	return cmd
}

// flagsFit finds a flag that the target would ignore.
func flagsFit(cmd *cobra.Command, target generate.Target) error {
	for _, group := range []struct {
		flags   string
		targets []generate.Target
	}{
		{"listen upstream admin jwks jwt-issuer jwt-audience", []generate.Target{generate.Envoy}},
		{"jwt-payload", []generate.Target{generate.Envoy, generate.Filters}},
		{"proxy selector", []generate.Target{generate.Istio, generate.Helm}},
		{"gateway", []generate.Target{generate.Istio, generate.Helm, generate.EnvoyGateway}},
		{"namespace", []generate.Target{generate.Istio, generate.Helm, generate.EnvoyGateway, generate.Contour}},
	} {
		for name := range strings.FieldsSeq(group.flags) {
			if cmd.Flags().Changed(name) && slices.Contains(generate.Targets, target) && !slices.Contains(group.targets, target) {
				return fmt.Errorf("--%s has no use with --for %s, only with %v", name, target, group.targets)
			}
		}
	}
	return nil
}

// listedDomain returns the domain of that name or, without one, the only domain that has a list.
func listedDomain(rules *limits.RuleSet, name string) (*limits.Domain, error) {
	var names []string
	for _, d := range rules.Domains {
		if policy.Of(d) != nil {
			names = append(names, d.Name)
		}
	}
	switch {
	case len(names) == 0:
		return nil, errors.New("no domain has a limits: list; for descriptors, Envoy's actions are written by hand")
	case name == "" && len(names) == 1:
		return rules.Domain(names[0]), nil
	case !slices.Contains(names, name):
		return nil, misuse("--domain must be one of those that have limits: %q", names)
	default:
		return rules.Domain(name), nil
	}
}

// chartRules returns the texts of the rule files at a path, by their names in the chart.
func chartRules(path string, rules *limits.RuleSet) (map[string]string, error) {
	options := config.Options{IgnoreDotFiles: true, MergeDomains: true}
	if info, err := os.Stat(path); err != nil || !info.IsDir() && !info.Mode().IsRegular() {
		return nil, errors.New("--for helm puts the rules into the values, so --config must be a file or a folder")
	}
	files, _ := config.Read(path, options) // They have just been loaded.
	if again := config.Parse(files, options).Rules; again == nil || len(again.Domains) != len(rules.Domains) {
		return nil, errors.New("--for helm puts the rules into the values, so --config must name rule files, and no manifest")
	}
	texts := map[string]string{}
	for _, file := range files {
		name := strings.TrimSuffix(filepath.Base(file.Name), filepath.Ext(file.Name))
		if _, taken := texts[name]; taken {
			return nil, fmt.Errorf("the chart keeps rule files by name, and two are named %q; rename one", name)
		}
		texts[name], _, _ = transform.String(unicode.BOMOverride(transform.Nop), string(file.Data))
	}
	return texts, nil
}
