package admin

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/semel/semel/internal/engine"
	"github.com/semel/semel/internal/metrics"
	"github.com/semel/semel/internal/record"
)

// probeTimeout is under the second that Kubernetes gives a probe by default.
const probeTimeout = 900 * time.Millisecond

// Readiness is the body of /readyz. It needs no token, so it names no cause.
type Readiness struct {
	Ready    bool   `json:"ready"`
	Draining bool   `json:"draining"`
	Records  string `json:"records"`
	Limits   string `json:"limits"`
}

func serveHealth(w http.ResponseWriter, _ *http.Request) {
	writeJSON(w, http.StatusOK, map[string]bool{"alive": true})
}

func (s *server) serveReady(w http.ResponseWriter, r *http.Request) {
	readiness, status := s.readiness(r.Context()), http.StatusOK
	if !readiness.Ready {
		w.Header().Set("Retry-After", "1")
		status = http.StatusServiceUnavailable
	}
	writeJSON(w, status, readiness)
}

func (s *server) readiness(ctx context.Context) Readiness {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	var (
		probe      sync.WaitGroup
		recordsErr error
	)
	probe.Go(func() { recordsErr = s.Engine.Records().Ping(ctx) })
	limitsErr, limitsNeeded := s.Engine.Limiter().Health(ctx)
	probe.Wait()
	draining := s.Draining != nil && s.Draining()
	return Readiness{
		Ready:    !draining && (recordsErr == nil || !engine.NeedsRecords(s.Engine.Policy())) && (limitsErr == nil || !limitsNeeded),
		Draining: draining,
		Records:  upOrDown(recordsErr == nil),
		Limits:   upOrDown(limitsErr == nil),
	}
}

func upOrDown(up bool) string {
	if up {
		return "up"
	}
	return "down"
}

func (s *server) state(ctx context.Context) metrics.State {
	p, records := s.Engine.Policy(), s.Engine.Records()
	state := metrics.State{
		Policy:       p,
		InFlight:     s.Engine.InFlight(),
		LiveCounters: s.Engine.Limiter().Live(),
		Overrides:    len(s.Engine.Overrides().For(p)),
	}
	var probe sync.WaitGroup
	probe.Go(func() { state.LimitsErr, _ = s.Engine.Limiter().Health(ctx) })
	var oldest record.Instant
	if state.Interrupted, oldest, state.RecordsErr = records.Lapsed(ctx); state.Interrupted > 0 {
		state.Oldest = max(0, records.Now().Sub(oldest.Time()))
	}
	probe.Wait()
	return state
}
