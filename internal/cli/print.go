package cli

import (
	"encoding/json"
	"io"

	"github.com/spf13/cobra"
)

// printer writes a command's answer for people or, with --json, for programs.
type printer struct {
	cmd  *cobra.Command
	json bool
}

// newPrinter adds the --json flag to cmd.
func newPrinter(cmd *cobra.Command) *printer {
	p := &printer{cmd: cmd}
	cmd.Flags().BoolVar(&p.json, "json", false, "print JSON")
	return p
}

// print writes answer as JSON, or else has text write it.
func (p *printer) print(answer any, text func(w io.Writer)) error {
	if !p.json {
		text(p.cmd.OutOrStdout())
		return nil
	}
	encoder := json.NewEncoder(p.cmd.OutOrStdout())
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(answer)
}
