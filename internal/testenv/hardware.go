package testenv

import (
	"fmt"
	"os/exec"
	"runtime"

	"github.com/prometheus/procfs"
)

// Hardware describes the machine, Go and Redis, to stand beside a measurement. It works on Linux.
func Hardware(tb TB) string {
	tb.Helper()
	fs, err := procfs.NewDefaultFS()
	must(tb, err)
	cpus, err := fs.CPUInfo()
	must(tb, err)
	memory, err := fs.Meminfo()
	must(tb, err)
	version, err := exec.Command(RedisProgram(tb), "--version").Output()
	must(tb, err)
	var product, release string
	_, err = fmt.Sscanf(string(version), "%s server v=%s", &product, &release)
	must(tb, err)
	return fmt.Sprintf("%s (%s), %d CPUs, %.0f GiB; %s; %s %s over loopback",
		cpus[0].ModelName, runtime.GOARCH, len(cpus), float64(*memory.MemTotalBytes)/(1<<30), runtime.Version(), product, release)
}
