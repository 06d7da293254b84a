package retry_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/retry"
)

// nearby is a handler a few milliseconds away.
type nearby struct {
	handler http.Handler
	refused atomic.Int64
}

func (n *nearby) RoundTrip(r *http.Request) (*http.Response, error) {
	recorder := httptest.NewRecorder()
	time.Sleep(3 * time.Millisecond)
	n.handler.ServeHTTP(recorder, httptest.NewRequest(r.Method, r.URL.Path, nil))
	time.Sleep(3 * time.Millisecond)
	if recorder.Code == http.StatusTooManyRequests {
		n.refused.Add(1)
	}
	return recorder.Result(), nil
}

func TestPacingAgainstSemelsOwnLimits(t *testing.T) {
	const requests = 240
	for rule, best := range map[string]time.Duration{"bucket: 20/s, burst: 40": 10 * time.Second, "window: 100/60s": 2 * time.Minute} {
		for _, dialect := range []string{"x-ratelimit", "ietf-10", "ietf-12"} {
			for _, workers := range []int{1, 8} {
				t.Run(fmt.Sprintf("%s, %s, %d", rule, dialect, workers), func(t *testing.T) {
					synctest.Test(t, func(t *testing.T) {
						api := &nearby{handler: guarded(t, fmt.Sprintf("headers: %s\nlimits: {all: {%s, per: everyone}}\ndefaults: {limits: [all]}", dialect, rule))}
						client, start := newClient(t, retry.Config{Base: api}), time.Now()
						var group sync.WaitGroup
						for range workers {
							group.Go(func() {
								for range requests / workers {
									if _, failure := do(client, request(t.Context(), "POST", "http://api.test/x", "")); failure != nil {
										t.Error(failure)
									}
								}
							})
						}
						group.Wait()
						if share := best.Seconds() / time.Since(start).Seconds(); share < 0.95 || share > 1 || api.refused.Load() > 0 {
							t.Errorf("got %.1f%% of the rate, and %d refusals", 100*share, api.refused.Load())
						}
					})
				})
			}
		}
	}
}

func guarded(t *testing.T, policyText string) http.Handler {
	path := filepath.Join(t.TempDir(), "policy.yaml")
	if err := os.WriteFile(path, []byte(policyText), 0o600); err != nil {
		t.Fatal(err)
	}
	policy, err := semel.LoadPolicy(path)
	if err != nil {
		t.Fatal(err)
	}
	guard, err := semel.New(policy, semel.Config{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = guard.Shutdown(context.Background()) })
	return guard.Handler(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
}
