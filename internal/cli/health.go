package cli

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"envoy-rls/internal/desc"
)

func newHealthCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "health",
		Short: "Ask a running service whether it is ready, as a container's health check",
		Long:  "Ask a running service's /healthcheck. The exit code is 0 if it is ready for calls, and otherwise 1.",
		Args:  cobra.NoArgs,
	}
	addr := cmd.Flags().String("addr", "localhost:8080", "the service's HTTP port: host:port")
	timeout := cmd.Flags().Duration("timeout", 2*time.Second, "how long to wait for the answer")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		client := http.Client{Timeout: *timeout, Transport: &http.Transport{DisableKeepAlives: true}}
		response, err := client.Get("http://" + *addr + "/healthcheck")
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			problem, _ := io.ReadAll(io.LimitReader(response.Body, desc.MaxLength)) // The status is the answer.
			return fmt.Errorf("not ready: %s", desc.Printable(strings.TrimSpace(string(problem))))
		}
		printLine(cmd.OutOrStdout(), "OK")
		return nil
	}
	return cmd
}
