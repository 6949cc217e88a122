package config

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"envoy-rls/internal/config/yamlfile"
	"envoy-rls/internal/limits"
)

// Read returns the files that [Load] would parse, in the order of their names.
func Read(path string, options Options) ([]File, Problems) {
	var r yamlfile.Reader
	var files []File
	for _, name := range list(&r, path, options) {
		if file, ok := readFile(&r, name); ok {
			files = append(files, file)
		}
	}
	return files, r.Problems()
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

// list returns the names of the rule files at path.
func list(r *yamlfile.Reader, path string, options Options) []string {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return []string{path}
	}
	w := walker{Reader: r, ignoreDots: options.IgnoreDotFiles}
	if options.Prefix != "" {
		w.prefix = strings.ReplaceAll(options.Prefix, "/", ".") + "."
	}
	w.walk(path, "")
	if len(w.names) == 0 {
		r.Warnf(limits.Source{File: filepath.Join(path, options.Prefix)}, "no rule files here, so nothing is limited")
	}
	return w.names
}

// walker finds the files of a folder. An entry's key is its path from the top, with a dot after each name.
type walker struct {
	*yamlfile.Reader
	ignoreDots bool
	prefix     string // of the keys that are wanted
	names      []string
}

func (w *walker) walk(folder, key string) {
	entries, err := os.ReadDir(folder)
	if err != nil {
		w.Errorf(limits.Source{File: folder}, "%v", cause(err))
	}
	for _, entry := range entries {
		name := entry.Name()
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
	switch info, err := os.Stat(path); {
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
	case !w.leadsToPrefix(key):
		w.names = append(w.names, path)
	}
}
