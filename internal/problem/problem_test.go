package problem

import (
	"fmt"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"
)

func TestRendering(t *testing.T) {
	refusal := New(RateLimited, "Slow <down>.")
	refusal.RetryAfter, refusal.Violated = 1001*time.Millisecond, []string{"read"}
	w := httptest.NewRecorder()
	refusal.With(Override{Code: "SLOW"}).Write(w, nil)
	const want = `{"type":"` + typePrefix + `rate_limited","title":"Rate limit reached","status":429,"detail":"Slow \u003cdown\u003e.",` +
		`"code":"SLOW","retryable":true,"action":"wait","violated-policies":["read"]}` + "\n"
	if w.Body.String() != want || w.Header().Get("Retry-After") != "2" || w.Header().Get("X-Should-Retry") != "" {
		t.Errorf("got %v %s", w.Header(), w.Body)
	}
}

// A problem's type links to its code's entry in the manual.
func TestTheManualHasEveryCode(t *testing.T) {
	manual, err := os.ReadFile("../../docs/errors.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, kind := range Kinds {
		if row := fmt.Sprintf("| <a id=%q></a>`%s` | %d | `%s`", kind.Code, kind.Code, kind.Status, kind.Action); !strings.Contains(string(manual), row) {
			t.Errorf("docs/errors.md lacks the row %s", row)
		}
		if got := New(kind.Code, "").typeURI(); got != typePrefix+string(kind.Code) {
			t.Errorf("%s has the type %s", kind.Code, got)
		}
	}
}
