// Package settings reads what `serve` is told through flags and the environment, envoyproxy/ratelimit's variables
// included. One table gives the flags, the variables, --help and the manual. It opens no file and starts nothing.
package settings

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/spf13/pflag"
	"go.uber.org/zap/zapcore"

	"envoy-rls/internal/config"
	"envoy-rls/internal/server"
)

// Settings are complete once [Settings.Resolve] has succeeded.
type Settings struct {
	server.Config
	Log Log

	Warnings []string // about settings that have no effect

	raw     raw
	table   []section
	sources map[string]string // by a setting's name, the flag or variable that gave it
}

// Log says what is logged, and how.
type Log struct {
	Level zapcore.Level
	JSON  bool
}

// New adds the flags to a set, and returns the settings that they fill in.
func New(flags *pflag.FlagSet) *Settings {
	s := &Settings{sources: map[string]string{}}
	s.declare(flags, s.sections())
	return s
}

// ForRules adds only the flags that change what rules mean. The function gives the options with which `serve --config`
// would read rules, given the same flags and environment. It may be called again.
func ForRules(flags *pflag.FlagSet) func(getenv func(string) string) (config.Options, error) {
	s := &Settings{sources: map[string]string{}}
	s.declare(flags, []section{{settings: s.meaningSettings()}})
	return func(getenv func(string) string) (config.Options, error) {
		err := errors.Join(s.readAll(getenv), s.deriveTableFormats())
		s.deriveCharge()
		s.Rules.Options.IgnoreDotFiles = true
		return s.Rules.Options, err
	}
}

func (s *Settings) declare(flags *pflag.FlagSet, table []section) {
	s.table, flags.SortFlags = table, false
	for row := range s.rows {
		if row.value.preset != "" {
			_ = row.value.parse(row.value.preset) // A test shows that each is valid.
		}
		if row.flag == "" {
			continue
		}
		usage := fmt.Sprintf("%s [%s]", plainText(row.help), row.variables()[len(row.variables())-1])
		if flag := flags.VarPF(row.value, row.flag, "", usage); row.value.kind == boolKind {
			flag.NoOptDefVal = "true"
		}
	}
}

// Resolve takes from the environment what the parsed flags have not given, and works out what follows from it all. An
// empty variable counts as not set. An error lists every mistake, and never holds a secret.
func (s *Settings) Resolve(getenv func(string) string) error {
	if err := s.readAll(getenv); err != nil {
		return err
	}
	for _, group := range withoutEffect {
		for _, name := range group.variables {
			if getenv(name) != "" {
				s.warn(name, group.reason)
			}
		}
	}
	s.Telemetry.Options.Stats.Getenv = getenv
	return errors.Join(s.deriveTableFormats(), s.derive())
}

func (s *Settings) readAll(getenv func(string) string) error {
	var mistakes []error
	for row := range s.rows {
		mistakes = append(mistakes, s.read(row, getenv))
	}
	return errors.Join(mistakes...)
}

func (s *Settings) read(row setting, getenv func(string) string) error {
	if row.value.given {
		s.sources[row.name()] = row.name()
		return nil
	}
	for _, name := range row.variables() {
		if text := getenv(name); text != "" {
			s.sources[row.name()] = name
			if err := row.value.parse(text); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			break
		}
	}
	return nil
}

func (s *Settings) rows(yield func(setting) bool) {
	for _, section := range s.table {
		for _, row := range section.settings {
			if !yield(row) {
				return
			}
		}
	}
}

// given reports whether the user set the setting of that name.
func (s *Settings) given(name string) bool { return s.sources[name] != "" }

// inherited reports whether a flag's value came from envoyproxy/ratelimit's variable, and so must mean what it does there.
func (s *Settings) inherited(flag string) bool {
	source := s.sources[flag]
	return source != "" && source != flag && !strings.HasPrefix(source, ownPrefix)
}

func (s *Settings) warn(name, reason string) {
	s.Warnings = append(s.Warnings, name+" has no effect: "+reason)
}

// plainText is a setting's help without the manual's Markdown.
func plainText(help string) string {
	return strings.ReplaceAll(markdownLink.ReplaceAllString(help, "$1"), "`", "")
}

var markdownLink = regexp.MustCompile(`\[([^\[\]]+)\]\([^()]+\)`)
