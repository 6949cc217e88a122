package kube

import (
	"os"
	"path/filepath"
	"strings"

	"envoy-rls/internal/testenv"
)

// Project writes a ConfigMap or a Secret as the kubelet does, the first time and at each change: the files go into a new
// hidden folder, the link ..data is swapped to it, and each name is a link through ..data.
func Project(tb testenv.TB, dir string, files map[string]string) {
	tb.Helper()
	data := filepath.Join(dir, "..data")
	must(tb, os.MkdirAll(dir, 0o750))
	previous, _ := filepath.EvalSymlinks(data) // Empty the first time.
	version, err := os.MkdirTemp(dir, "..2006_01_02_15_04_05.")
	must(tb, err)
	for name, text := range files {
		must(tb, os.WriteFile(filepath.Join(version, name), []byte(text), 0o600))
	}
	must(tb, os.Symlink(filepath.Base(version), data+"_tmp"))
	must(tb, os.Rename(data+"_tmp", data))

	for name := range files {
		if err := os.Symlink(filepath.Join("..data", name), filepath.Join(dir, name)); !os.IsExist(err) {
			must(tb, err)
		}
	}
	entries, err := os.ReadDir(dir)
	must(tb, err)
	for _, entry := range entries {
		if _, kept := files[entry.Name()]; !kept && !strings.HasPrefix(entry.Name(), "..") {
			must(tb, os.Remove(filepath.Join(dir, entry.Name())))
		}
	}
	must(tb, os.RemoveAll(previous))
}
