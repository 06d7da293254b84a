package engine

import (
	"context"
	"net/http"

	"github.com/semel/semel/internal/exchange"
	"github.com/semel/semel/internal/idempotency"
)

// Visit is what a Go handler can learn about the request that it serves. It is that request's context too.
type Visit struct {
	context.Context
	Caller    *exchange.Caller
	Operation string
	Attempt   int

	Checkpoints     idempotency.Checkpoints
	CheckpointToken string // empty unless the request is keyed

	holder *call // set if the request holds a record
}

type visitKey struct{}

// Value finds the Visit, and whatever the context around it holds.
func (v *Visit) Value(key any) any {
	if key == (visitKey{}) {
		return v
	}
	return v.Context.Value(key)
}

// VisitOf returns the zero Visit for a context that did not come from an engine.
func VisitOf(ctx context.Context) *Visit {
	if visit, ok := ctx.Value(visitKey{}).(*Visit); ok {
		return visit
	}
	return &Visit{}
}

func (c *call) withVisit(ctx context.Context) context.Context {
	if !c.engine.config.InProcess || c.Caller == nil && c.attempt == nil {
		return ctx
	}
	visit := &Visit{Context: ctx, Caller: c.Caller}
	if c.attempt != nil {
		visit.holder = c
	}
	switch a := c.attempt; {
	case a == nil:
	case a.key != nil:
		visit.Operation, visit.Attempt = a.operation, a.key.Attempt()
		visit.Checkpoints, visit.CheckpointToken = c.engine.checkpoints(), a.key.CheckpointToken()
	case a.events != nil:
		visit.Attempt = a.events.Attempt()
	}
	return visit
}

// Holds reports whether this engine is serving this very request already, further out, and holds its
// record. A second pass would find that record running, and the first would store the refusal.
func (e *Engine) Holds(r *http.Request) bool {
	visit, _ := r.Context().Value(visitKey{}).(*Visit)
	if visit == nil || visit.holder == nil {
		return false
	}
	outer := visit.holder.Request
	return visit.holder.engine == e && outer.Method == r.Method && (outer.URL == r.URL || r.RequestURI != "" && outer.RequestURI == r.RequestURI)
}

// WithVisitOnly returns a context that ends with ctx and has its Visit, but none of its other values.
func WithVisitOnly(ctx context.Context) context.Context {
	visit := *VisitOf(ctx)
	visit.Context = valueless{ctx}
	return &visit
}

type valueless struct{ context.Context }

func (valueless) Value(any) any { return nil }
