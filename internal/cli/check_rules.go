package cli

import (
	"github.com/spf13/cobra"

	"envoy-rls/internal/check"
	"envoy-rls/internal/config"
)

// ruleLoader loads rules as serve would with the same flags, and also from ConfigMap manifests. Its error is misuse.
type ruleLoader func(path string) (config.Result, error)

// addRuleFlags gives cmd the flags that change how rules load.
func addRuleFlags(_ *cobra.Command, _ Process) ruleLoader {
	return func(path string) (config.Result, error) {
		return check.Load(path, config.Options{IgnoreDotFiles: true}), nil
	}
}
