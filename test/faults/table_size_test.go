package faults

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"envoy-rls/internal/admin"
	"envoy-rls/internal/fleet/tables"
	"envoy-rls/internal/testenv"
)

func hugeTables(t *testing.T, s scale) string {
	const rules = "domain: d\ndescriptors: [{key: user, table: users, rate_limit: {name: month, requests_per_unit: 1, unit: month}}]"
	r := startOn(t, chartMiB, []string{"--config", testenv.TempFile(t, "rules.yaml", rules)})
	send := func(csv string) error {
		_, err := admin.Client{Addr: r.AdminAddr}.SyncTable(t.Context(), "users", admin.TableFile{Name: "users.csv"}, strings.NewReader(csv),
			tables.SyncOptions{Force: true})
		return err
	}
	assert.ErrorContains(t, send("value\n"+strings.Repeat(",", 20<<20)), "longer than 256 KiB")
	assert.NoError(t, send(fill(s.sized(52<<20), "value,month\r", "customer-number-#,5000\r", "")))

	var syncs sync.WaitGroup
	var outcomes [2]string
	for i := range outcomes {
		syncs.Go(func() {
			outcomes[i] = "in force"
			if err := send(fill(s.sized(100<<20), "value,month\n", fmt.Sprintf("%064d-#,5000\n", i), "")); err != nil {
				assert.ErrorContains(t, err, refusedLog)
				outcomes[i] = "refused for want of memory"
			}
		})
	}
	syncs.Wait()
	assert.Contains(t, outcomes, "in force")
	return fmt.Sprintf("Refused; in force; %s and %s; %s", outcomes[0], outcomes[1], r.peakWithin(chartMiB))
}
