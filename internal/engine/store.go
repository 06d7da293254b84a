package engine

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/semel/semel/internal/exchange"
	"github.com/semel/semel/internal/problem"
	"github.com/semel/semel/internal/record"
)

const (
	sweepInterval = 2 * time.Second
	sweepStep     = 256 // rows in one transaction, so that requests' writes get their turn
	drainPoll     = 10 * time.Millisecond

	// storeTimeout is a backstop. A remote store notices a silent server sooner by itself.
	storeTimeout = 15 * time.Second

	// leaseGrace is how long after an outage a lapsed lease is doubted: long enough for
	// every holder that is alive to renew it or to record its answer.
	leaseGrace = 2 * time.Second
)

// watchedStore times the calls that requests wait for, and remembers when one last failed or stalled.
type watchedStore struct {
	record.Store
	observer   exchange.Observer
	stall      atomic.Int64 // the time.Duration of a call that may have cost a live holder its lease
	lastFailed atomic.Pointer[time.Time]
}

func (s *watchedStore) Commit(ctx context.Context, batch *record.Batch) (record.Result, error) {
	start := time.Now()
	result, err := s.Store.Commit(ctx, batch)
	s.observe(start, err)
	return result, err
}

func (s *watchedStore) Get(ctx context.Context, id record.ID) (record.Row, error) {
	start := time.Now()
	row, err := s.Store.Get(ctx, id)
	s.observe(start, err)
	return row, err
}

func (s *watchedStore) observe(start time.Time, err error) {
	if errors.Is(err, context.Canceled) {
		return
	}
	took := time.Since(start)
	s.observer.StoreCalled(exchange.RecordStore, took, err)
	if stall := time.Duration(s.stall.Load()); err != nil || stall > 0 && took > stall {
		s.lastFailed.Store(new(time.Now()))
	}
}

func (s *watchedStore) failedLately() bool {
	last := s.lastFailed.Load()
	return last != nil && time.Since(*last) < leaseGrace
}

func (s *watchedStore) session() *record.Session {
	session := record.NewSession(s)
	session.DoubtLeases = s.failedLately
	return session
}

// refusalFor returns the refusal that a transaction ended in, or else the one for a failed store.
func refusalFor(err error) *problem.Problem {
	if err == nil {
		return nil
	}
	if refusal, ok := errors.AsType[*problem.Problem](err); ok {
		return refusal
	}
	return problem.StoreDown(err)
}

func (e *Engine) sweep() {
	failing := false
	for sleep(e.life, sweepInterval) {
		swept, err := sweepStep, error(nil)
		for swept >= sweepStep && err == nil && e.life.Err() == nil {
			swept, err = e.records.Sweep(e.life, sweepStep)
		}
		if err != nil && !failing && e.life.Err() == nil {
			e.config.Logger.Warn("expired records cannot be swept", "error", err)
		}
		failing = err != nil
	}
}

// sleep reports whether the whole time passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
