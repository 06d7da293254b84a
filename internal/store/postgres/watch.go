package postgres

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

// Silence is counted in ticks and not by the clock, so that a pause of this process is not blamed on the server.
const (
	tick         = 100 * time.Millisecond
	ticksToProbe = 2
	ticksToDown  = 8
	ticksIdle    = 50 // between probes while all is well; they keep the clock true
)

var (
	errSilent = errors.New("PostgreSQL is not answering")
	errClosed = errors.New("the store is closed")
)

// epoch lasts until the server is found silent. Its end fails every call, running or new.
type epoch struct {
	context.Context
	end context.CancelCauseFunc
}

// watch tells a silent server from a busy one. While calls wait and none is answered, it asks on a
// connection of its own, which waits for no lock, disk or place in the pool. The server is down only
// if that too goes unanswered, and until it is answered.
type watch struct {
	epoch   atomic.Pointer[epoch]
	waiting atomic.Int64
	heard   atomic.Bool // since the last tick

	life    context.Context
	end     context.CancelCauseFunc
	ask     chan struct{}
	running sync.WaitGroup
}

func startWatch(p *prober, onSilence func()) *watch {
	w := &watch{ask: make(chan struct{}, 1)}
	w.life, w.end = context.WithCancelCause(context.Background())
	w.beginEpoch()
	w.running.Go(func() { w.listen(onSilence) })
	w.running.Go(func() { w.probe(p) })
	return w
}

func (w *watch) stop() {
	w.end(errClosed)
	w.running.Wait()
}

func (w *watch) beginEpoch() {
	ctx, end := context.WithCancelCause(w.life)
	w.epoch.Store(&epoch{ctx, end})
}

// suspect has the server probed now.
func (w *watch) suspect() {
	select {
	case w.ask <- struct{}{}:
	default:
	}
}

func (w *watch) listen(onSilence func()) {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for ticks, quiet := 1, 0; ; ticks++ {
		select {
		case <-w.life.Done():
			return
		case <-ticker.C:
		}
		current := w.epoch.Load()
		down := current.Err() != nil
		if quiet++; w.heard.Swap(false) || w.waiting.Load() == 0 || down {
			quiet = 0
		}
		if quiet >= ticksToDown {
			onSilence()
			current.end(errSilent)
		}
		if down || quiet >= ticksToProbe || ticks%ticksIdle == 0 {
			w.suspect()
		}
	}
}

func (w *watch) probe(p *prober) {
	defer p.disconnect()
	for {
		select {
		case <-w.life.Done():
			return
		case <-w.ask:
		}
		ctx := w.epoch.Load().Context
		if ctx.Err() != nil {
			ctx = w.life
		}
		w.waiting.Add(1)
		err := p.probe(ctx)
		w.waiting.Add(-1)
		// A refusal in the server's own words, such as "too many clients", is not silence either.
		if err == nil || fromServer(err) != nil {
			w.heard.Store(true)
			if w.epoch.Load().Err() != nil {
				w.beginEpoch()
			}
		}
	}
}
