package check

import (
	"regexp"
	"slices"

	"envoy-rls/internal/config"
	"envoy-rls/internal/config/yamlfile"
	"envoy-rls/internal/limits"
)

// Load is [config.Load] that also takes the rule files out of Kubernetes manifests.
func Load(path string, options config.Options) config.Result {
	return new(Inputs).Load([]string{path}, options)
}

// Inputs reads what one check is given. A path that is named for both Envoy and the rules is read once, since a stream
// would be empty the second time.
type Inputs struct {
	Envoy []config.File
}

// Load makes one rule set of several paths, as if they were in one folder.
func (in *Inputs) Load(paths []string, options config.Options) config.Result {
	var r report
	var given, files []config.File
	for _, path := range paths {
		found, ruleFiles := r.read(in, path, options)
		given, files = append(given, found...), append(files, ruleFiles...)
	}
	r.warnOfStrays(given)
	result := config.Parse(files, options)
	r.addAll(result.Problems)
	if result.Problems = r.Problems(); r.Failed() {
		result.Rules = nil
	}
	return result
}

// read returns the files at a path, and the rule files that they are or hold.
func (r *report) read(in *Inputs, path string, options config.Options) (found, files []config.File) {
	found, problems := in.read(path, options)
	if len(found) > 1 && slices.ContainsFunc(found, holdsManifest) { // Of a folder of rules, the service would read every file.
		found = slices.DeleteFunc(found, plainlyNotYAML)
	}
	for _, file := range found {
		files = append(files, r.unwrap(file)...)
	}
	if len(found) > 0 && len(files) == 0 && !r.Failed() {
		r.Errorf(limits.Source{File: path}, "no ConfigMap here holds a rule file")
	}
	r.addAll(problems)
	return found, files
}

func (r *report) addAll(lists ...config.Problems) {
	for _, p := range slices.Concat(lists...) {
		r.Add(p)
	}
}

// unwrap returns the rule files in a manifest, or else the file itself.
func (r *report) unwrap(file config.File) []config.File {
	var manifest report // What is wrong with a file that is none, config.Parse will say.
	var files []config.File
	isManifest := false
	for _, document := range manifest.Documents(file) {
		if object := document.Map(); config.IsManifest(object) {
			isManifest, files = true, append(files, r.ruleFiles(object)...)
		}
	}
	if !isManifest {
		return []config.File{file}
	}
	r.addAll(manifest.Problems())
	return files
}

// looksLikeRules goes by the text, so that a rule file that does not parse is reported rather than passed over.
var looksLikeRules = regexp.MustCompile(`(?m)(^\x{feff}?|\A\s*\{\s*)["']?(domain|descriptors)["']?\s*:|\A\s*domain\s*:`)

func (r *report) ruleFiles(object *yamlfile.Map) (files []config.File) {
	switch object.Get("kind").Text() {
	case "List", "ConfigMapList":
		for _, item := range object.Get("items").List() {
			files = append(files, r.ruleFiles(item.Map())...)
		}
	case "ConfigMap", "": // The API leaves the kind out of a ConfigMapList's items.
		entries := object.Get("data").Map().Fields
		isRules := func(entry yamlfile.Node) bool { return looksLikeRules.MatchString(entry.Text()) }
		var ruleKeys []string
		for _, entry := range entries {
			if isRules(entry) {
				files = append(files, embedded(entry))
				ruleKeys = append(ruleKeys, entry.Name())
			}
		}
		for _, entry := range entries {
			if len(ruleKeys) > 0 && !isRules(entry) {
				name := object.Get("metadata").Map().Get("name").Text()
				r.strays = append(r.strays, stray{mapEntry{name, entry.Name()}, entry.Source(), ruleKeys})
			}
		}
	}
	return files
}

// embedded numbers a file's lines as the manifest does, where the two have the same line breaks.
func embedded(entry yamlfile.Node) config.File {
	at := entry.Source()
	if entry.IsBlock() {
		return config.File{Name: at.File, Data: []byte(entry.Text()), LineOffset: at.Line}
	}
	return config.File{Name: at.String() + " > " + entry.Name(), Data: []byte(entry.Text())}
}
