package replay

import (
	"bytes"
	"regexp"

	"github.com/valyala/fastjson"
)

var (
	criPrefix = regexp.MustCompile(`^\d{4}-\S+ (stdout|stderr) ([FP])\S* ?`)
	// kubectl's --timestamps has nine digits after the seconds, where Envoy has three.
	timestampPrefix = regexp.MustCompile(`^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{9}(Z|[-+]\d\d:\d\d) `)
)

// unwrapper takes off what container runtimes and kubectl put around the lines of one log.
type unwrapper struct {
	ownTimes bool // a line may itself start with a time of nine digits
	podNamed bool // some line has kubectl's --prefix

	json    fastjson.Parser
	partial map[string][]byte // by stream, the start of a line that the runtime has split
}

// unwrap returns what Envoy wrote, which is good until the next call, or nothing for a part of a line.
func (u *unwrapper) unwrap(line []byte) []byte {
	if bytes.HasPrefix(line, []byte("[pod/")) {
		if _, rest, found := bytes.Cut(line, []byte("] ")); found {
			line, u.podNamed = rest, true
		}
	}
	if bytes.HasPrefix(line, []byte(`{"log":`)) {
		return u.fromDocker(line)
	}
	if len(line) == 0 || line[0] != '2' { // No year starts it, so neither expression need run.
		return line
	}
	if parts := criPrefix.FindSubmatch(line); parts != nil {
		return u.join(string(parts[1]), line[len(parts[0]):], parts[2][0] == 'F')
	}
	if u.ownTimes {
		return line
	}
	return line[len(timestampPrefix.Find(line)):]
}

func (u *unwrapper) fromDocker(line []byte) []byte {
	record, err := u.json.ParseBytes(line)
	if err != nil || !record.Exists("stream") {
		return line
	}
	text := record.GetStringBytes("log")
	return u.join(string(record.GetStringBytes("stream")), text, bytes.HasSuffix(text, []byte("\n")))
}

func (u *unwrapper) join(stream string, part []byte, last bool) []byte {
	if len(u.partial[stream]) == 0 && last {
		return part
	}
	line := append(u.partial[stream], part...) //nolint:gocritic // It goes back into the map unless it is whole.
	if last || len(line) > maxLine {
		delete(u.partial, stream)
		return line
	}
	u.partial[stream] = line
	return nil
}

// unfinished returns, one at a time, the lines whose last part the log lacks.
func (u *unwrapper) unfinished() (line []byte, ok bool) {
	for stream, line := range u.partial {
		delete(u.partial, stream)
		return line, true
	}
	return nil, false
}
