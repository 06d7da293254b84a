// Package inprocess makes a Go handler the app behind the engine.
//
// A handler cannot be stopped from outside. When it has been silent for too long its context is
// cancelled and its answer counts as lost, but the request goes on until it returns.
package inprocess

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"sync"
	"time"
)

// ErrSilent is the cause with which a silent handler's context ends.
var ErrSilent = errors.New("the handler was silent for longer than its route's timeout")

// Handler is an exchange.App.
type Handler struct{ http.Handler }

// Serve runs the handler on the caller's goroutine, so a panic keeps its stack.
func (h Handler) Serve(ctx context.Context, w http.ResponseWriter, r *http.Request, silence time.Duration) error {
	watched := &watchedWriter{ResponseWriter: w, silence: silence}
	// A context of its own also keeps a ReverseProxy from watching the client through CloseNotifier.
	ctx, watched.cancel = context.WithCancelCause(ctx)
	watched.mu.Lock()
	watched.timer = time.AfterFunc(silence, watched.check)
	watched.mu.Unlock()
	defer watched.stop()

	r = r.WithContext(ctx)
	if r.Body != http.NoBody {
		r.Body = watchedBody{r.Body, watched}
	}
	h.ServeHTTP(watched, r)
	if err := context.Cause(ctx); errors.Is(err, ErrSilent) {
		return err
	}
	return nil
}

// watchedWriter measures the handler's silence. Time spent waiting for the client does not count.
type watchedWriter struct {
	http.ResponseWriter
	silence time.Duration
	cancel  context.CancelCauseFunc

	mu      sync.Mutex
	timer   *time.Timer
	waiting int       // calls that are reading from or writing to the client
	heard   time.Time // when the last of them returned
	silent  bool
	stopped bool
}

func (w *watchedWriter) check() {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch quiet := time.Since(w.heard); {
	case w.stopped:
	case w.waiting > 0:
		w.timer.Reset(w.silence)
	case quiet < w.silence:
		w.timer.Reset(w.silence - quiet)
	default:
		w.silent = true
		w.cancel(ErrSilent)
	}
}

func (w *watchedWriter) stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stopped = true
	w.timer.Stop()
	w.cancel(nil)
}

// enter reports whether the handler may go on. If it may, leave must follow.
func (w *watchedWriter) enter() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.waiting++
	return !w.silent
}

func (w *watchedWriter) leave() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.waiting--
	w.heard = time.Now()
}

// Unwrap lets http.ResponseController reach deadlines and full duplex.
func (w *watchedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *watchedWriter) WriteHeader(status int) {
	if w.enter() {
		defer w.leave()
		w.ResponseWriter.WriteHeader(status)
	}
}

func (w *watchedWriter) Write(p []byte) (int, error) {
	if !w.enter() {
		return 0, ErrSilent
	}
	defer w.leave()
	return w.ResponseWriter.Write(p)
}

func (w *watchedWriter) Flush() { _ = w.FlushError() }

func (w *watchedWriter) FlushError() error {
	if !w.enter() {
		return ErrSilent
	}
	defer w.leave()
	return http.NewResponseController(w.ResponseWriter).Flush()
}

// Hijack ends the watch: the connection is the handler's own from then on.
func (w *watchedWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	if !w.enter() {
		return nil, nil, ErrSilent
	}
	conn, buffers, err := http.NewResponseController(w.ResponseWriter).Hijack()
	if err != nil {
		w.leave()
	}
	return conn, buffers, err
}

type watchedBody struct {
	io.ReadCloser
	watch *watchedWriter
}

func (b watchedBody) Read(p []byte) (int, error) {
	if !b.watch.enter() {
		return 0, ErrSilent
	}
	defer b.watch.leave()
	return b.ReadCloser.Read(p)
}
