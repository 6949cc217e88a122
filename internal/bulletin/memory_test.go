package bulletin_test

import (
	"testing"

	"envoy-rls/internal/bulletin"
	"envoy-rls/internal/bulletin/bulletintest"
)

func TestMemory(t *testing.T) { bulletintest.Run(t, bulletin.NewMemory()) }
