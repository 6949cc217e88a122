package yamlfile

import (
	"bytes"
	"fmt"
	"iter"
	"regexp"
	"runtime"
	"runtime/debug"
	"runtime/metrics"

	"envoy-rls/internal/limits"
)

const (
	// What a file takes at the peak of a load, first as the YAML library's tree and then as values and rules.
	// test/faults holds these to the densest ways of writing a file.
	bytesPerNode = 240
	bytesPerByte = 10
	bytesPerPart = 64 // of a wildcard, or for a line in the search for a syntax error

	// heapPercent is how much of Go's memory limit the live heap may fill. The collector needs the rest to work in.
	heapPercent = 80
	// smallLoad is granted whatever the heap holds, so that a process which is short of memory for other reasons still
	// takes ordinary rules.
	smallLoad = 32 << 20
)

var tagDirective = regexp.MustCompile(`%\x00?T\x00?A\x00?G`) // in UTF-8 or UTF-16

// weight is the most memory that loading a file takes, aliases aside. Its length alone cannot tell, since a node may be
// written in one byte or in fifty. But every node follows one of YAML's indicators.
func weight(data []byte) int64 {
	var nodes, extra int64
	inEntry := false // of a mapping in braces, whose key is counted already
	for _, char := range data {
		switch char {
		case '-', '[':
			nodes++
		case ',', '{':
			nodes += 2
			inEntry = true
		case ':':
			nodes += 2
			if inEntry {
				nodes--
			}
			inEntry = false
		case '}', ']':
			inEntry = false
		case '?', '&', '#': // The library's record of an anchor or a comment is as large as two nodes.
			nodes += 2
		case '*', '\n', '\r':
			extra += bytesPerPart
		}
	}
	size := int64(len(data))
	if tagDirective.Match(data) {
		extra += size * int64(bytes.Count(data, []byte("!"))) // Each tag gets a copy of the directive's prefix.
	}
	return nodes*bytesPerNode + size*bytesPerByte + extra
}

// budget is the memory of one load, in bytes.
type budget struct {
	needed    int64
	held      int64         // by the rest of the process; 0 until the load outgrows smallLoad
	limit     int64         // Go's, likewise
	refusedAt limits.Source // where needed passed the limit, if it has
}

// Admit weighs files before any of them is parsed. It returns them all or, if they do not fit in memory together, none.
func (r *Reader) Admit(files iter.Seq[File]) (admitted []File) {
	for file := range files {
		if r.admit(&file) {
			admitted = append(admitted, file)
		}
	}
	if r.budget.refused() {
		return nil
	}
	return admitted
}

func (r *Reader) admit(file *File) bool {
	if file.admitted {
		return true
	}
	at := limits.Source{File: file.Name, Line: file.LineOffset}
	if len(file.Data) > MaxSize {
		r.Errorf(at, "the file is larger than %d MiB; split it", MaxSize>>20)
		return false
	}
	file.admitted = r.Reserve(at, weight(file.Data))
	return file.admitted
}

// Reserve adds to the memory that the load needs, and reports whether all of that fits in Go's memory limit. If not,
// the load has failed. A file's weight covers what is made from it, so this is only for what takes far more than its
// text, and comes before that is built.
func (r *Reader) Reserve(at limits.Source, bytes int64) bool {
	b := &r.budget
	b.needed += bytes
	if b.needed <= smallLoad {
		return true
	}
	if b.held == 0 {
		b.held, b.limit = liveHeap(), debug.SetMemoryLimit(-1)
	}
	if !b.refused() && b.limitNeeded() > b.limit {
		b.refusedAt = at
	}
	return !b.refused()
}

func (b *budget) refused() bool { return b.refusedAt != limits.Source{} }

func (b *budget) limitNeeded() int64 { return (b.held + b.needed) / heapPercent * 100 }

func (b *budget) problem() Problem {
	return Problem{Source: b.refusedAt, Severity: Error, Message: fmt.Sprintf(
		"not enough memory: loading this beside what is loaded already needs a Go memory limit of %d MiB or more, and it is %d MiB; "+
			"raise GOMEMLIMIT, which by default is three quarters of the container's memory, or load less",
		b.limitNeeded()>>20+1, b.limit>>20)}
}

func liveHeap() int64 {
	runtime.GC()
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(sample)
	return int64(sample[0].Value.Uint64())
}
