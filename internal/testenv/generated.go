package testenv

import "os"

// Generated fails the test unless the file at [RepoPath] holds text. With UPDATE set, as by `make generate`, it writes
// the file instead.
func Generated(tb TB, path, text string) {
	tb.Helper()
	if os.Getenv("UPDATE") != "" {
		must(tb, os.WriteFile(RepoPath(tb, path), []byte(text), 0o644))
	}
	if RepoFile(tb, path) != text {
		tb.Fatalf("%s is out of date: run make generate", path)
	}
}
