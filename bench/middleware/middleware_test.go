package middleware

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"runtime"
	"testing"
	"time"

	"github.com/go-chi/httprate"

	"github.com/semel/semel"
)

const (
	limit   = 100_000
	callers = 1000
)

var app = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusOK) })

func guarded(b *testing.B) http.Handler {
	policy, err := semel.ParsePolicy(fmt.Appendf(nil, `
headers: x-ratelimit
callers:
  api: {header: X-API-Key}
limits:
  requests: {window: %d/60s}
defaults:
  caller: api
  limits: [requests]
`, limit))
	if err != nil {
		b.Fatal(err)
	}
	guard, err := semel.New(policy, semel.Config{})
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = guard.Shutdown(context.Background()) })
	return guard.Handler(app)
}

func behindHTTPRate(*testing.B) http.Handler {
	return httprate.LimitBy(limit, time.Minute, func(r *http.Request) (string, error) { return r.Header.Get("X-Api-Key"), nil })(app)
}

// writer is the least that a ResponseWriter can cost.
type writer struct {
	header http.Header
	status int
}

func (w *writer) Header() http.Header         { return w.header }
func (w *writer) WriteHeader(status int)      { w.status = status }
func (w *writer) Write(p []byte) (int, error) { return len(p), nil }

func BenchmarkMiddleware(b *testing.B) {
	keys := make([]string, callers)
	for i := range keys {
		keys[i] = fmt.Sprintf("key-%032d", i)
	}
	for _, goroutines := range []int{1, 64} {
		for _, contender := range []struct {
			name string
			open func(*testing.B) http.Handler
		}{{"semel", guarded}, {"httprate", behindHTTPRate}} {
			b.Run(fmt.Sprintf("goroutines=%d/%s", goroutines, contender.name), func(b *testing.B) {
				handler := contender.open(b)
				b.ReportAllocs()
				b.ResetTimer()
				if goroutines == 1 {
					serve(b, handler, keys, b.Loop)
					return
				}
				b.SetParallelism(max(1, goroutines/runtime.GOMAXPROCS(0)))
				b.RunParallel(func(pb *testing.PB) { serve(b, handler, keys, pb.Next) })
			})
		}
	}
}

func serve(b *testing.B, handler http.Handler, keys []string, more func() bool) {
	w, r, key := &writer{header: http.Header{}}, httptest.NewRequest(http.MethodGet, "/items/7", nil), []string{""}
	r.Body = http.NoBody
	r.Header = http.Header{"X-Api-Key": key, "Accept": {"application/json"}, "User-Agent": {"bench"}}
	for i := rand.IntN(len(keys)); more(); i++ {
		clear(w.header)
		w.status, key[0] = 0, keys[i%len(keys)]
		if handler.ServeHTTP(w, r); w.status != http.StatusOK || len(w.header) < 3 {
			b.Errorf("got status %d with %v", w.status, w.header)
			return
		}
	}
}
