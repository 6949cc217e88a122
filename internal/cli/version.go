package cli

import (
	"fmt"
	"io"
	"runtime"

	"github.com/spf13/cobra"
)

// version is set by the linker for a release.
var version = "dev"

type versionAnswer struct {
	Version  string `json:"version"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func newVersionCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "version", Short: "Print the version", Args: cobra.NoArgs}
	out := newPrinter(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		answer := versionAnswer{version, runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
		return out.print(answer, func(w io.Writer) {
			fmt.Fprintf(w, "envoy-rls %s (%s, %s)\n", answer.Version, answer.Go, answer.Platform)
		})
	}
	return cmd
}
