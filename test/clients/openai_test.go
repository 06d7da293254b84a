package clients

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
)

// The SDK reads an error's code and message from this envelope alone.
const openAIErrors = `error_format: {error: {code: "{code}", message: "{detail}"}}` + "\n"

type openAIReport struct {
	Statuses []int
	Replayed []bool
	Texts    []string
	Code     string
}

func runOpenAI(t *testing.T, scenario, policy string, handler http.HandlerFunc) (openAIReport, *api) {
	t.Helper()
	t.Parallel()
	a := startAPI(t, withPolicy(openAIErrors+policy), handler)
	return runScript[openAIReport](t, "openai", "openai.mjs", scenario, a.url), a
}

// The window outlasts both clients' own first back-off, so only one that obeys Retry-After is admitted at its first retry.
const slowWindow = "limits: {all: {window: 1/3s}}\ndefaults: {caller: api, limits: all}"

func TestOpenAIWaitsOutA429(t *testing.T) {
	report, _ := runOpenAI(t, "untilLimited", slowWindow, answerOK)
	expect(t, "from the first refusal on", report.Statuses[max(0, slices.Index(report.Statuses, 429)):], []int{429, 200})
}

func TestOpenAIStopsAtAnUnknownOutcome(t *testing.T) {
	report, a := runOpenAI(t, "unkeyed", "defaults: {caller: api}", loseAnswer)
	expect(t, "statuses, though the SDK retries any other 503", report.Statuses, []int{503})
	expect(t, "code", report.Code, "upstream_interrupted")
	expect(t, "runs", a.runs.Load(), 1)
}

func TestOpenAIRetriesWhereItIsSafe(t *testing.T) {
	report, a := runOpenAI(t, "keyed", "defaults: {caller: api, idempotency: {on_failure: rerun}}", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Semel-Attempt") == "1" {
			loseAnswer(w, r)
		}
		answerOK(w, r)
	})
	expect(t, "statuses", report.Statuses, []int{503, 200})
	expect(t, "runs", a.runs.Load(), 2)
}

func TestOpenAIReadsAReplayedStream(t *testing.T) {
	report, a := runOpenAI(t, "streamTwice", "defaults: {caller: api, idempotency: {}}", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		for _, word := range []string{"Só ", "uma ", "vez"} {
			fmt.Fprintf(w, "data: {\"choices\": [{\"delta\": {\"content\": %q}}]}\n\n", word)
			_ = http.NewResponseController(w).Flush()
		}
		fmt.Fprint(w, "data: [DONE]\n\n")
	})
	expect(t, "texts", report.Texts, []string{"Só uma vez", "Só uma vez"})
	expect(t, "the last answer is a replay", report.Replayed[len(report.Replayed)-1], true)
	expect(t, "runs", a.runs.Load(), 1)
}
