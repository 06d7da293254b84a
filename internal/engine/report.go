package engine

import (
	"log/slog"
	"time"

	"github.com/semel/semel/internal/problem"
)

const maxLoggedPath = 256

// report tells the observer and the log how the request ended. The log line leaves out the
// query and all headers, since either may hold a credential.
func (c *call) report() {
	if !c.timed && c.refusal == nil {
		return
	}
	config, took := &c.engine.config, time.Since(c.engine.started)-c.arrived
	code, level := problem.Code(""), config.AnswerLevel
	if c.refusal != nil {
		code, level = c.refusal.Code, config.RefusalLevel
		if c.refusal.Cause != nil && c.refusal.Status >= 500 {
			level = slog.LevelWarn
		}
	}
	if c.timed {
		c.engine.observer.Answered(c.Route, c.out.status, code, c.replayed, took)
	}

	ctx := c.Request.Context()
	if !config.Logger.Enabled(ctx, level) {
		return
	}
	path := c.Request.URL.EscapedPath()
	attrs := append(make([]slog.Attr, 0, 12),
		slog.String("method", c.Request.Method[:min(len(c.Request.Method), maxLoggedPath)]), slog.String("path", path[:min(len(path), maxLoggedPath)]),
		slog.String("route", c.Route.Name), slog.Int("status", c.out.status))
	if c.timed {
		attrs = append(attrs, slog.Duration("took", took))
	}
	if c.findAddr(); c.Addr.IsValid() {
		attrs = append(attrs, slog.String("ip", c.Addr.String()))
	}
	if c.Caller != nil {
		attrs = append(attrs, slog.String("caller", c.Caller.Key))
	}
	if c.attempt != nil && c.attempt.operation != "" {
		attrs = append(attrs, slog.String("operation", c.attempt.operation), slog.Bool("replayed", c.replayed))
	}
	if c.refusal != nil {
		attrs = append(attrs, slog.String("code", string(code)))
		if len(c.refusal.Violated) > 0 {
			attrs = append(attrs, slog.Any("limits", c.refusal.Violated))
		}
		if c.refusal.Cause != nil {
			attrs = append(attrs, slog.String("cause", c.refusal.Cause.Error()))
		}
	}
	config.Logger.LogAttrs(ctx, level, "request", attrs...)
}
