package generated

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/testenv"
)

// Each sort of token has digits of its own in a cost: 2 of input, 3 of output and 1 cached are 1,003,002 less the cached one's 1.
const (
	budget     = 4_000_000_000
	tokenRules = `
domain: llm
headers: draft-06
attributes: {user: {header: x-user}}
limits:
  - name: tokens
    when: {path: /v1/*}
    per: user
    rate: 4000000000/year
    cost: {input_tokens: 1, output_tokens: 1000, cached_tokens: 1000000}
    estimate: 5000
  - {name: dear, when: {path: /v1/*, model: grand-*}, per: user, rate: 1/year}
`
	question = `{"model":"small","max_tokens":70,"messages":[{"role":"user","content":"Why?"}]}`
	reserve  = 70*1000 + len(question)/4
)

func price(fresh, output, cached int) int { return fresh + 1000*output + 1_000_000*cached }

// exchange is a request, the application's answer, and what that must cost.
type exchange struct {
	request           string // default: question
	status            int    // default: 200
	contentType, body string
	cost              int
}

const (
	asJSON   = "application/json"
	asEvents = "text/event-stream"
)

func events(data ...string) string { return "data: " + strings.Join(data, "\n\ndata: ") + "\n\n" }

func exchanges() map[string]exchange {
	const chatUsage = `"usage":{"prompt_tokens":11,"completion_tokens":23,"total_tokens":34,"prompt_tokens_details":{"cached_tokens":4}}`
	const plainUsage = `{"usage":{"prompt_tokens":11,"completion_tokens":23}}`
	long := strings.Repeat("word ", 1000)
	return map[string]exchange{
		"a chat completion":            {contentType: asJSON, body: `{"choices":[{"message":{"content":"So."}}],` + chatUsage + `}`, cost: price(7, 23, 4)},
		"one with a charset, indented": {contentType: "Application/JSON; charset=utf-8", body: "{\n  \"usage\" : {\n \"prompt_tokens\" : 5 ,\n\"completion_tokens\":\t6\n}\n}\n", cost: price(5, 6, 0)},
		"a chat stream": {contentType: asEvents, cost: price(7, 23, 4),
			body: events(`{"choices":[{"delta":{"content":"So."}}],"usage":null}`, `{"choices":[],`+chatUsage+`}`, "[DONE]")},
		"a stream with comments and CRLF": {contentType: asEvents, cost: price(11, 23, 0),
			body: ": it's \"alive {\r\n\r\nevent: [x\r\ndata:{\"usage\":\r\ndata: {\"prompt_tokens\":11,\"completion_tokens\":23}}\r\n\r\n"},
		"a stream with a broken event": {contentType: asEvents, body: events(`{"choices":[{"delta":"cut`, plainUsage), cost: price(11, 23, 0)},
		"a response": {contentType: asJSON, cost: price(6, 40, 3),
			body: `{"usage":{"input_tokens":9,"input_tokens_details":{"cached_tokens":3},"output_tokens":40,"output_tokens_details":{"reasoning_tokens":30}}}`},
		"a stream of a response": {contentType: asEvents, cost: price(9, 40, 0), body: events(`{"type":"response.created","response":{"usage":null}}`,
			`{"type":"response.completed","response":{"output":[],"usage":{"input_tokens":9,"output_tokens":40,"total_tokens":49}}}`)},
		"embeddings": {contentType: asJSON, body: `{"data":[{"embedding":[0.5,-1e-3]}],"usage":{"prompt_tokens":8,"total_tokens":8}}`, cost: price(8, 0, 0)},
		"a message with a cache": {contentType: asJSON, cost: price(2+50, 31, 600),
			body: `{"type":"message","usage":{"input_tokens":2,"cache_creation_input_tokens":50,"cache_read_input_tokens":600,"output_tokens":31}}`},
		"a stream of a message": {contentType: asEvents, cost: price(12, 44, 5), body: events(
			`{"type":"message_start","message":{"usage":{"input_tokens":12,"cache_read_input_tokens":5,"output_tokens":1}}}`,
			`{"type":"message_delta","usage":{"output_tokens":9}}`, `{"type":"message_delta","usage":{"input_tokens":0,"output_tokens":44}}`, `{"type":"message_stop"}`)},
		"a proxy's usage in two conventions": {contentType: asJSON, cost: price(10, 3, 20),
			body: `{"usage":{"prompt_tokens":30,"completion_tokens":3,"cache_read_input_tokens":20}}`},
		"reasoning that only the total has": {contentType: asJSON, body: `{"usage":{"prompt_tokens":4,"completion_tokens":6,"total_tokens":60}}`, cost: price(4, 56, 0)},
		"Gemini with thoughts": {contentType: asJSON, cost: price(5, 27, 2),
			body: `{"usageMetadata":{"promptTokenCount":7,"cachedContentTokenCount":2,"candidatesTokenCount":7,"thoughtsTokenCount":20,"totalTokenCount":34}}`},
		"Gemini's stream as an array": {contentType: asJSON, cost: price(7, 19, 0),
			body: `[{"usageMetadata":{"promptTokenCount":7}},` + "\r\n" + `{"candidates":[],"usageMetadata":{"promptTokenCount":7,"candidatesTokenCount":19}}]`},

		"text that imitates usage": {contentType: asJSON, cost: price(11, 23, 0),
			body: `{"text":"\\\"},\"usage\":{\"prompt_tokens\":999}, \\","usage":{"prompt_tokens":11,"completion_tokens":23}}`},
		"a tool's input that does": {contentType: asJSON, cost: reserve,
			body: `{"content":[{"input":` + plainUsage + `},[` + plainUsage + `]],"metadata":` + plainUsage + `}`},
		"text in a stream that does": {contentType: asEvents, cost: reserve,
			body: events(`{"delta":`+strconv.Quote("\"}\n\ndata: "+plainUsage+"\n\n")+`}`, "[DONE]")},
		"plain text that does": {contentType: "text/plain", body: plainUsage, cost: reserve},

		"a short answer without usage": {contentType: asEvents, body: events(`{"id":"a","choices":[{"delta":{"content":"So."}}]}`, "[DONE]"), cost: reserve},
		"a long one":                   {contentType: asEvents, body: events(`{"id":"` + long + `","delta":"` + long + `"}`), cost: price(len(question)/4, len(long)/4, 0)},
		"usage of nothing":             {contentType: asJSON, body: `{"usage":{"prompt_tokens":0,"completion_tokens":0}}`, cost: reserve},
		"an error":                     {status: http.StatusBadGateway, contentType: asJSON, body: plainUsage},

		"three megabytes": {contentType: asJSON, body: `{"audio":"` + strings.Repeat("Q", 3<<20) + `",` + chatUsage + `}`, cost: price(7, 23, 4)},
		"a request with an image": {request: `{"image":"` + strings.Repeat("Q", 1<<20-50) + `","max_tokens":9}`, contentType: asJSON, body: `{}`,
			cost: (1<<20 - 50 + len(`{"image":"","max_tokens":9}`)) / 4},
		"a request past the bound": {request: `{"image":"` + strings.Repeat("Q", 3<<20) + `"}`, contentType: asJSON, body: plainUsage, cost: price(11, 23, 0)},
		"several choices":          {request: `{"n":3,"max_completion_tokens":10}`, contentType: asJSON, body: `{}`, cost: price(8, 30, 0)},
		"Gemini's most tokens":     {request: `{"generationConfig":{"maxOutputTokens":12}}`, contentType: asJSON, body: `{}`, cost: price(10, 12, 0)},
		"no most tokens":           {request: `{"max_tokens":-1,"a":{"max_tokens":1}}`, contentType: asJSON, body: `{}`, cost: 5000 + 9},
	}
}

// model is an application that gives each user the answer that was set for it.
type model struct{ answers sync.Map }

func (m *model) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	w.Header().Set("Got-Accept-Encoding", r.Header.Get("Accept-Encoding"))
	if answer, ok := m.answers.Load(r.Header.Get("X-User")); ok && r.Method == http.MethodPost {
		answer.(http.HandlerFunc)(w, r)
	}
}

// answer writes a body in pieces of a size, and waits a little after each so that Envoy reads them apart.
func (x exchange) answer(size int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", x.contentType)
		w.WriteHeader(cmp.Or(x.status, passed))
		for rest := x.body; rest != ""; rest = rest[min(size, len(rest)):] {
			_, _ = io.WriteString(w, rest[:min(size, len(rest))])
			_ = http.NewResponseController(w).Flush()
			time.Sleep(100 * time.Microsecond)
		}
	}
}

// spent waits for settles, and then looks by a request that costs nothing.
func spent(t *testing.T, e *testenv.Envoy, user string) int {
	t.Helper()
	calls(t, e)
	left, err := strconv.Atoi(send(t, e, "GET /v1/models", "X-User: "+user).Header.Get("RateLimit-Remaining"))
	require.NoError(t, err)
	return budget - left
}

func TestTokens(t *testing.T) {
	t.Parallel()
	application := new(model)
	e := start(t, tokenRules, application.ServeHTTP).envoy()

	for name, x := range exchanges() {
		for _, size := range []int{len(x.body), 1 + len(x.body)/1000} {
			user := fmt.Sprint(name, " in pieces of ", size)
			application.answers.Store(user, x.answer(size))
			response := finish(t, post(t, e, "/v1/ask", cmp.Or(x.request, question), "X-User: "+user))
			assert.Equal(t, cmp.Or(x.status, passed), response.Status, user)
			assert.True(t, response.Body == x.body, "%s: the answer was changed", user)
			assert.Equal(t, x.cost, spent(t, e, user), user)
		}
	}

	t.Run("a client that hangs up", func(t *testing.T) {
		start := `{"type":"message_start","message":{"usage":{"input_tokens":900,"output_tokens":1}}}`
		for user, x := range map[string]exchange{
			"early":         {body: events(start), cost: reserve},
			"late":          {body: events(start, `{"delta":{"text":"`+strings.Repeat("word", 500)+`"}}`), cost: price(900, 500, 0)},
			"after the end": {body: events(start, `{"usage":{"output_tokens":2}}`, `{"type":"message_stop"}`), cost: price(900, 2, 0)},
			"after [DONE]":  {body: events(`{"usage":{"prompt_tokens":3,"completion_tokens":2}}`, "[DONE]"), cost: price(3, 2, 0)},
		} {
			x.contentType = asEvents
			application.answers.Store(user, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				x.answer(len(x.body))(w, r)
				<-r.Context().Done()
			}))
			conn := post(t, e, "/v1/ask", question, "X-User: "+user)
			response, err := http.ReadResponse(bufio.NewReader(conn), nil) //nolint:bodyclose // It would wait for the end.
			require.NoError(t, err)
			_, err = io.ReadFull(response.Body, make([]byte, len(x.body))) // It comes while the answer is still open.
			require.NoError(t, err)
			require.NoError(t, conn.Close())
			assert.Equal(t, x.cost, spent(t, e, user), user)
		}
	})
	t.Run("a body of unknown size is passed on unread, and still charged", func(t *testing.T) {
		application.answers.Store("chunked", exchanges()["embeddings"].answer(100))
		conn := open(t, e, "POST /v1/ask", "X-User: chunked", "Transfer-Encoding: chunked")
		write(t, conn, fmt.Sprintf("%x\r\n%s\r\n0\r\n\r\n", len(question), question))
		assert.Equal(t, strconv.Itoa(budget-5000), finish(t, conn).Header.Get("RateLimit-Remaining"))
		assert.Equal(t, 8, spent(t, e, "chunked"))
	})
	t.Run("a model is known however it is spelt", func(t *testing.T) {
		ask := func(path, body string) int { return finish(t, post(t, e, path, body, "X-User: modeller")).Status }
		assert.Equal(t, passed, ask("/v1/ask", `{"model":"grand-1"}`))
		assert.Equal(t, refused, ask("/v1/ask", `{"messages":[{"model":"small"}],"mod\u0065l" : "gr\u0061nd-1"}`))
		assert.Equal(t, refused, ask("//%76%31/ask", `{"model":"small","model":"grand-\"2\""}`))
		assert.Equal(t, passed, ask("/v1/ask", `{"model":"small","tools":{"model":"grand-1"}}`))
	})
	t.Run("other requests are left alone", func(t *testing.T) {
		const encodings = "Accept-Encoding: gzip"
		assert.Empty(t, finish(t, post(t, e, "/v1/ask", question, encodings)).Header.Get("Got-Accept-Encoding"))
		before := calls(t, e)
		assert.Equal(t, "gzip", finish(t, post(t, e, "/upload", question, encodings)).Header.Get("Got-Accept-Encoding"))
		assert.Equal(t, before+1, calls(t, e))
	})
	assert.NotContains(t, e.Output(), "script log")
}
