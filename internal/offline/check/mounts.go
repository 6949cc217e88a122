package check

import (
	"path"
	"slices"
	"strings"

	"envoy-rls/internal/config"
	"envoy-rls/internal/config/yamlfile"
	"envoy-rls/internal/limits"
)

// mapEntry is a key of a ConfigMap.
type mapEntry struct{ configMap, key string }

// stray is an entry that is no rule file, in a ConfigMap that has some.
type stray struct {
	mapEntry
	source    limits.Source
	ruleFiles []string // the keys of those
}

// warnOfStrays passes over those that the manifests' own workloads keep away from the rules.
func (r *report) warnOfStrays(manifests []config.File) {
	if len(r.strays) == 0 {
		return
	}
	containers := containersIn(manifests)
	for _, s := range r.strays {
		known := slices.ContainsFunc(containers, func(c container) bool { return len(c.rulePaths(s)) > 0 })
		if !known || slices.ContainsFunc(containers, func(c container) bool { return c.loads(s) }) {
			r.Warnf(s.source, "%q is no rule file, and would stop the rules beside it from loading; leave it out of the mount", s.key)
		}
	}
}

// container is one of a pod's.
type container struct {
	args   []string // with a flag and its value always apart
	mounts []mount
}

// mount is a ConfigMap in a container's file system.
type mount struct {
	configMap          string
	items              map[string]string // the path in the volume of each key; if empty, every key is there under its name
	subPath, mountPath string
}

// paths returns where the container finds an entry.
func (c container) paths(e mapEntry) (paths []string) {
	for _, m := range c.mounts {
		inVolume := e.key
		if len(m.items) > 0 {
			inVolume = m.items[e.key]
		}
		rest, mounted := below("/"+m.subPath, "/"+inVolume)
		if m.configMap == e.configMap && inVolume != "" && mounted {
			paths = append(paths, path.Join(m.mountPath, rest))
		}
	}
	return paths
}

func (c container) rulePaths(s stray) (paths []string) {
	for _, key := range s.ruleFiles {
		paths = append(paths, c.paths(mapEntry{s.configMap, key})...)
	}
	return paths
}

// loads reports whether the container would take a stray for a rule file.
func (c container) loads(s stray) bool {
	var roots []string
	for _, file := range c.rulePaths(s) {
		roots = append(roots, path.Dir(file))
	}
	if given := c.flag("--config"); len(roots) > 0 && len(given) > 0 && path.IsAbs(given[0]) {
		roots = given
	}
	for _, file := range c.paths(s.mapEntry) {
		isTable := slices.ContainsFunc(c.flag("--table"), func(table string) bool { return strings.HasSuffix(table, "="+file) })
		for _, root := range roots {
			if _, inside := below(root, file); inside && !isTable {
				return true
			}
		}
	}
	return false
}

func (c container) flag(name string) (values []string) {
	for i := 1; i < len(c.args); i++ {
		if c.args[i-1] == name {
			values = append(values, c.args[i])
		}
	}
	return values
}

// below returns what a file's path has after the root, which may be that very file.
func below(root, file string) (rest string, ok bool) {
	return strings.CutPrefix(path.Clean(file)+"/", strings.TrimSuffix(path.Clean(root), "/")+"/")
}

func containersIn(manifests []config.File) (containers []container) {
	var unreported yamlfile.Reader // Whether a workload is valid is for Kubernetes to say.
	for _, file := range manifests {
		for _, document := range unreported.Documents(file) {
			containers = append(containers, containersOf(document.Map())...)
		}
	}
	return containers
}

func containersOf(object *yamlfile.Map) (containers []container) {
	for _, item := range object.Get("items").List() {
		containers = append(containers, containersOf(item.Map())...)
	}
	pod := object.Get("spec").Map()
	if template := pod.Get("template"); template.Given() {
		pod = template.Map().Get("spec").Map()
	}
	for _, item := range pod.Get("containers").List() {
		spec := item.Map()
		c := container{args: argsOf(spec)}
		for _, volumeMount := range spec.Get("volumeMounts").List() {
			c.mounts = append(c.mounts, mountsOf(volumeMount.Map(), pod)...)
		}
		containers = append(containers, c)
	}
	return containers
}

func argsOf(container *yamlfile.Map) (args []string) {
	for _, arg := range slices.Concat(container.Get("command").List(), container.Get("args").List()) {
		if strings.HasPrefix(arg.Text(), "--") {
			args = append(args, strings.SplitN(arg.Text(), "=", 2)...)
		} else {
			args = append(args, arg.Text())
		}
	}
	return args
}

func mountsOf(volumeMount, pod *yamlfile.Map) (mounts []mount) {
	for _, volume := range pod.Get("volumes").List() {
		if volume.Map().Get("name").Text() != volumeMount.Get("name").Text() {
			continue
		}
		for _, source := range append(volume.Map().Get("projected").Map().Get("sources").List(), volume) {
			configMap := source.Map().Get("configMap").Map()
			m := mount{
				configMap: configMap.Get("name").Text(), items: map[string]string{},
				subPath: volumeMount.Get("subPath").Text(), mountPath: volumeMount.Get("mountPath").Text(),
			}
			for _, item := range configMap.Get("items").List() {
				m.items[item.Map().Get("key").Text()] = item.Map().Get("path").Text()
			}
			if configMap.Given() {
				mounts = append(mounts, m)
			}
		}
	}
	return mounts
}
