package generate

import (
	_ "embed"
	"fmt"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	luav3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/lua/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"envoy-rls/internal/feed"
)

//go:embed llm.lua
var llmScript string

func (g generator) script() *luav3.Lua {
	settings := fmt.Sprintf("local DOMAIN, NAMESPACE = %s, %s\nlocal ANSWERS, READ = %s, %s\nlocal TOKENS, MAX_BODY = %t, %d\n\n",
		luaString(g.Domain), luaString(g.ownName()), luaString(feed.AnswerNamespace), luaString(feed.ReadField), g.Wants(feed.Tokens), g.MaxBody)
	return &luav3.Lua{
		DefaultSourceCode: &corev3.DataSource{Specifier: &corev3.DataSource_InlineString{InlineString: settings + llmScript}},
		ClearRouteCache:   wrapperspb.Bool(false), // Or removing a header would have Envoy pick the route again.
	}
}

func luaString(text string) string {
	var quoted strings.Builder
	for _, b := range []byte(text) {
		if b < ' ' || b > '~' || b == '"' || b == '\\' {
			fmt.Fprintf(&quoted, `\%03d`, b)
		} else {
			quoted.WriteByte(b)
		}
	}
	return `"` + quoted.String() + `"`
}
