package replay

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/valyala/fastjson"
)

// defaultFormats are what Envoy, and Istio since 1.9, write unless they are told otherwise.
var defaultFormats = map[string]string{
	"envoy": requestPart + transferPart,
	"istio": requestPart + `%RESPONSE_CODE_DETAILS% %CONNECTION_TERMINATION_DETAILS% "%UPSTREAM_TRANSPORT_FAILURE_REASON%" ` + transferPart +
		` %UPSTREAM_CLUSTER% %UPSTREAM_LOCAL_ADDRESS% %DOWNSTREAM_LOCAL_ADDRESS% %DOWNSTREAM_REMOTE_ADDRESS% %REQUESTED_SERVER_NAME% %ROUTE_NAME%`,
}

const (
	requestPart  = `[%START_TIME%] "%REQ(:METHOD)% %REQ(X-ENVOY-ORIGINAL-PATH?:PATH)% %PROTOCOL%" %RESPONSE_CODE% %RESPONSE_FLAGS% `
	transferPart = `%BYTES_RECEIVED% %BYTES_SENT% %DURATION% %RESP(X-ENVOY-UPSTREAM-SERVICE-TIME)% "%REQ(X-FORWARDED-FOR)%" ` +
		`"%REQ(USER-AGENT)%" "%REQ(X-REQUEST-ID)%" "%REQ(:AUTHORITY)%" "%UPSTREAM_HOST%"`
)

// TextFormat reads lines that Envoy wrote by a format string.
type TextFormat struct {
	line     *regexp.Regexp // has a group for each of commands
	commands []command
	ownTimes bool // it starts with a time in a format of its own
}

// command is one such as %REQ(USER-AGENT)%, which gives a field.
type command struct {
	field   string
	pattern string      // that its value matches, with no groups
	time    *timeFormat // if it is a time in a format of its own
}

var (
	commandSyntax = regexp.MustCompile(`%%|%([A-Z0-9_]+)(?:\((.*?)\))?(?::\d+)?%`)
	unescape      = strings.NewReplacer(`\n`, "\n", `\t`, "\t", `\"`, `"`) // as in a format that was copied from YAML
)

// ParseTextFormat takes "envoy", "istio" or a format string. It returns nil for "json".
func ParseTextFormat(text string) (*TextFormat, error) {
	name := strings.ToLower(text)
	if name == "json" {
		return nil, nil
	}
	text = strings.TrimSpace(unescape.Replace(cmp.Or(defaultFormats[name], text)))
	if strings.Contains(text, "\n") {
		return nil, errors.New("the format spreads a request over several lines")
	}
	f := new(TextFormat)
	var pattern strings.Builder
	end := 0
	for _, match := range commandSyntax.FindAllStringIndex(text, -1) {
		literal := text[end:match[0]]
		pattern.WriteString(regexp.QuoteMeta(literal))
		end = match[1]
		parts := commandSyntax.FindStringSubmatch(text[match[0]:end])
		if parts[1] == "" {
			pattern.WriteString("%")
			continue
		}
		c, err := f.add(parts[1], parts[2], literal)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", parts[0], err)
		}
		pattern.WriteString("(" + c.pattern + ")")
		f.ownTimes = f.ownTimes || match[0] == 0 && c.time != nil
	}
	if len(f.commands) == 0 {
		return nil, fmt.Errorf("want json, envoy, istio or a format string with commands such as %%START_TIME%%, not %.80q", text)
	}
	var err error
	f.line, err = regexp.Compile("^" + pattern.String() + regexp.QuoteMeta(text[end:]) + "$")
	return f, err
}

// add is given the text between the command and the one before it.
func (f *TextFormat) add(name, argument, literal string) (c command, err error) {
	c.field = fieldOf(name, argument)
	c.pattern = patternOf(c.field)
	if strings.HasPrefix(name, "START_TIME") && argument != "" {
		if c.time, err = parseTimeFormat(argument); err != nil {
			return c, err
		}
		c.pattern = c.time.pattern
	}
	if last := len(f.commands) - 1; last >= 0 && literal == "" && c.pattern == anyText && f.commands[last].pattern == anyText {
		return c, errors.New("nothing parts it from the command before it, so a line does not show where it starts")
	}
	for field, n := c.field, 2; slices.ContainsFunc(f.commands, func(other command) bool { return other.field == c.field }); n++ {
		c.field = fmt.Sprint(field, "_", n)
	}
	f.commands = append(f.commands, c)
	return c, nil
}

// istioNames are those of Istio's JSON log, where they do not follow from a command or a header.
var istioNames = map[string]string{
	"x_envoy_original_path": "path", "host": "authority", "x_request_id": "request_id",
	"x_envoy_upstream_service_time": "upstream_service_time", "upstream_cluster_raw": "upstream_cluster",
	"downstream_remote_address_without_port": "downstream_remote_address",
}

func fieldOf(name, argument string) string {
	switch name {
	case "REQ", "REQUEST_HEADER", "REQ_WITHOUT_QUERY", "RESP", "RESPONSE_HEADER", "TRAILER", "RESPONSE_TRAILER":
		header, _, _ := strings.Cut(argument, "?")
		name = strings.TrimPrefix(header, ":")
	case "DYNAMIC_METADATA", "METADATA":
		name = argument[strings.LastIndex(argument, ":")+1:]
	case "FILTER_STATE", "QUERY_PARAM":
		name, _, _ = strings.Cut(argument, ":")
	}
	name = strings.ToLower(strings.ReplaceAll(name, "-", "_"))
	return cmp.Or(istioNames[name], name)
}

const anyText = `.*?`

// patternOf knows which fields hold no spaces. Envoy escapes nothing in a text log, so those are what shows where the others end.
func patternOf(field string) string {
	switch field {
	case "response_code", "duration", "bytes_received", "bytes_sent", "upstream_service_time":
		return `-|\d*`
	case "start_time", "method", "path", "protocol", "authority", "response_flags", "response_code_details", "requested_server_name",
		"upstream_host", "upstream_local_address", "downstream_local_address", "downstream_remote_address":
		return `\S*`
	case "user_agent": // Of all headers this is likeliest to hold quotes, so it takes what is in doubt.
		return `.*`
	}
	return anyText
}

// read returns a line as a JSON log would have it, or nil if it has another format. That is good until the arena is reset.
func (f *TextFormat) read(line []byte, arena *fastjson.Arena) *fastjson.Value {
	values := f.line.FindSubmatch(line)
	if values == nil {
		return nil
	}
	object := arena.NewObject()
	for i, c := range f.commands {
		object.Set(c.field, c.valueOf(values[i+1], arena))
	}
	return object
}

func (c command) valueOf(text []byte, arena *fastjson.Arena) *fastjson.Value {
	if c.time != nil {
		text = c.time.standard(text)
	}
	if bytes.HasPrefix(text, []byte(`{"`)) && strings.Contains(c.field, ".") { // A whole namespace of metadata.
		if object, err := fastjson.ParseBytes(text); err == nil {
			return object
		}
	}
	return arena.NewStringBytes(text)
}

// formatOf returns the name of the default format that a line has, or "".
func formatOf(line []byte) string {
	for name, f := range parsedDefaults() {
		if f.line.Match(line) {
			return name
		}
	}
	return ""
}

var parsedDefaults = sync.OnceValue(func() map[string]*TextFormat {
	parsed := map[string]*TextFormat{}
	for name := range defaultFormats {
		parsed[name], _ = ParseTextFormat(name) // Tests read a log of each.
	}
	return parsed
})
