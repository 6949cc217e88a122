package config

import (
	"errors"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"envoy-rls/internal/config/yamlfile"
	"envoy-rls/internal/limits"
)

// Read returns the files that [Load] would parse, in the order of their names.
func Read(path string, options Options) ([]File, Problems) {
	var r yamlfile.Reader
	files := slices.Collect(readAll(&r, path, options))
	return files, r.Problems()
}

// readAll reads each file only when it is wanted, so that those which do not fit in memory need not be kept.
func readAll(r *yamlfile.Reader, path string, options Options) iter.Seq[File] {
	return func(yield func(File) bool) {
		for _, e := range list(r, path, options) {
			if !e.wanted {
				continue
			}
			if file, ok := readFile(r, e.path); ok && !yield(file) {
				return
			}
		}
	}
}

func readFile(r *yamlfile.Reader, name string) (File, bool) {
	data, err := readStart(name, yamlfile.MaxSize+1) // One byte too many is enough to be refused.
	if err != nil {
		r.Errorf(limits.Source{File: name}, "%v", cause(err))
	}
	return File{Name: name, Data: data}, err == nil
}

func readStart(name string, size int64) ([]byte, error) {
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, size))
}

// cause drops the path from an error, since a problem's source names it.
func cause(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

// entry is a file, a folder or a link, as it was when it was looked at.
type entry struct {
	path   string
	info   fs.FileInfo // of what it leads to; nil if that is nothing
	wanted bool        // it is to be read
}

func stat(path string) entry {
	info, _ := os.Stat(path) // Whoever reads the file reports the error.
	return entry{path: path, info: info}
}

// list returns all that it meets in looking for the rule files at path.
func list(r *yamlfile.Reader, path string, options Options) []entry {
	top := stat(path)
	if top.info == nil || !top.info.IsDir() {
		top.wanted = true
		return []entry{top}
	}
	w := walker{Reader: r, ignoreDots: options.IgnoreDotFiles, tables: options.tableFiles(), entries: []entry{top}}
	if options.Prefix != "" {
		w.prefix = strings.ReplaceAll(options.Prefix, "/", ".") + "."
	}
	w.walk(path, "")
	if !slices.ContainsFunc(w.entries, func(e entry) bool { return e.wanted }) {
		r.Warnf(limits.Source{File: filepath.Join(path, options.Prefix)}, "no rule files here, so nothing is limited")
	}
	return w.entries
}

// walker finds the files of a folder. An entry's key is its path from the top, with a dot after each name.
type walker struct {
	*yamlfile.Reader
	ignoreDots bool
	prefix     string  // of the keys that are wanted
	tables     []entry // files that may lie among the rules, and are none
	entries    []entry
}

func (w *walker) walk(folder, key string) {
	entries, err := os.ReadDir(folder)
	if err != nil {
		w.Errorf(limits.Source{File: folder}, "%v", cause(err))
	}
	for _, found := range entries {
		name := found.Name()
		// The kubelet keeps a ConfigMap's files in folders named "..*", and links to each from beside them.
		hidden := strings.HasPrefix(name, "..") || w.ignoreDots && strings.HasPrefix(name, ".")
		if key := key + name + "."; !hidden && (strings.HasPrefix(key, w.prefix) || w.leadsToPrefix(key)) {
			w.visit(filepath.Join(folder, name), key)
		}
	}
}

func (w *walker) leadsToPrefix(key string) bool { return strings.HasPrefix(w.prefix, key) }

func (w *walker) visit(path, key string) {
	at := limits.Source{File: path}
	target, _ := os.Readlink(path) // Empty if it is no link.
	inConfigMap := strings.HasPrefix(target, "..data/") && !w.ignoreDots
	info, err := os.Stat(path)
	w.entries = append(w.entries, entry{path: path, info: info})
	switch {
	case errors.Is(err, fs.ErrNotExist):
		w.Warnf(at, "skipped: the link leads nowhere")
	case err != nil:
		w.Errorf(at, "%v", cause(err))
	case info.IsDir() && (target == "" || inConfigMap || w.leadsToPrefix(key)):
		w.walk(path, key)
	case info.IsDir():
		w.Warnf(at, "skipped: links to folders are not followed")
	case !info.Mode().IsRegular():
		w.Warnf(at, "skipped: not a regular file")
	case slices.ContainsFunc(w.tables, func(t entry) bool { return t.info != nil && os.SameFile(t.info, info) }):
	case !w.leadsToPrefix(key):
		w.entries[len(w.entries)-1].wanted = true
	}
}
