package cli

import (
	"path"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// referenceName is that of envoyproxy/ratelimit's program.
const referenceName = "ratelimit"

// commandLine makes serve the default command, as deployments of envoyproxy/ratelimit name none. That program ignores
// its arguments, so in its place serve takes those that it does not know, and warns of them.
func commandLine(root *cobra.Command, p Process) []string {
	args, asReference := p.Args, path.Base(p.Name) == referenceName
	if len(args) > 0 && path.Base(args[0]) == referenceName { // A container's command is added to the image's entry point.
		args, asReference = args[1:], true
	}
	if len(args) > 0 && startsCommand(root, args[0]) {
		return args
	}
	serve, _, _ := root.Find([]string{"serve"})
	known, stray := splitStray(serve.Flags(), args)
	givesConfig := p.Getenv("RLS_CONFIG") != "" || slices.ContainsFunc(known, func(arg string) bool { return flagName(arg) == "config" })
	switch {
	case !givesConfig && (asReference || hasReferenceRules(p) && !misspeltCommand(root, args)):
		serve.Args = cobra.ArbitraryArgs
		return slices.Concat([]string{"serve"}, known, []string{"--"}, stray)
	case len(args) > 0 && !strings.HasPrefix(args[0], "-"):
		return args // for cobra to refuse
	default:
		return append([]string{"serve"}, args...)
	}
}

func startsCommand(root *cobra.Command, arg string) bool {
	builtIn := []string{"-h", "--help", "-v", "--version", "help", "completion", cobra.ShellCompRequestCmd, cobra.ShellCompNoDescRequestCmd}
	return slices.Contains(builtIn, arg) || slices.ContainsFunc(root.Commands(), func(c *cobra.Command) bool { return c.Name() == arg })
}

func hasReferenceRules(p Process) bool {
	return p.Getenv("RUNTIME_ROOT") != "" || p.Getenv("CONFIG_TYPE") != ""
}

// misspeltCommand keeps an operator's slip inside a pod from starting a second service there.
func misspeltCommand(root *cobra.Command, args []string) bool {
	root.SuggestionsMinimumDistance = 2 // Cobra sets this, its default, only when it refuses a command.
	return len(args) > 0 && args[0] != "" && len(root.SuggestionsFor(args[0])) > 0
}

// splitStray tells the flags of a set, with their values, from all other arguments.
func splitStray(flags *pflag.FlagSet, args []string) (known, stray []string) {
	wantsValue := false
	for _, arg := range args {
		flag := flags.Lookup(flagName(arg))
		switch {
		case wantsValue:
			known, wantsValue = append(known, arg), false
		case flag != nil:
			known, wantsValue = append(known, arg), flag.NoOptDefVal == "" && !strings.Contains(arg, "=")
		default:
			stray = append(stray, arg)
		}
	}
	return known, stray
}

// flagName returns the NAME of --NAME or --NAME=VALUE, and nothing for any other argument.
func flagName(arg string) string {
	text, isFlag := strings.CutPrefix(arg, "--")
	if !isFlag {
		return ""
	}
	name, _, _ := strings.Cut(text, "=")
	return name
}

// strayWarning names flags, but no other argument, which may be a password.
func strayWarning(stray []string) string {
	shown := make([]string, len(stray))
	for i, arg := range stray {
		shown[i] = "..."
		if name := flagName(arg); name != "" {
			shown[i] = "--" + name
		}
	}
	return "Unknown arguments have no effect, as with envoyproxy/ratelimit: " + strings.Join(shown, " ")
}
