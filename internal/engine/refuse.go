package engine

import (
	"net"
	"net/http"

	"github.com/semel/semel/internal/problem"
)

// statusClientGone is logged for a request whose client left before any answer.
const statusClientGone = 499

// refuse answers in the app's place. If the app's answer has begun, all that can be done is
// to break the connection, so that the client does not take a part for the whole.
func (c *call) refuse(refusal *problem.Problem) {
	c.refusal = refusal
	if c.out.hijacked {
		return
	}
	if c.out.started() {
		c.resetUnframed()
		panic(http.ErrAbortHandler)
	}
	c.out.reset()
	shown := refusal.With(c.Route.Errors[refusal.Code])
	switch write := c.engine.config.WriteProblem; {
	case refusal.Relay != nil:
		refusal.Relay.ServeHTTP(&c.out, c.Request)
	case write != nil:
		shown.SetHeaders(c.out.Header())
		write(&c.out, c.Request, shown)
		if !c.out.started() {
			c.out.WriteHeader(shown.Status)
		}
	default:
		shown.Write(&c.out, c.Policy.ErrorFormat)
	}
}

// resetUnframed ends an HTTP/1.0 connection with a reset, since a plain close is how a whole body ends.
func (c *call) resetUnframed() {
	if c.Request.ProtoAtLeast(1, 1) {
		return
	}
	conn, _, err := http.NewResponseController(c.out.w).Hijack()
	if err != nil {
		return
	}
	if secure, ok := conn.(interface{ NetConn() net.Conn }); ok {
		conn = secure.NetConn()
	}
	if tcp, ok := conn.(interface{ SetLinger(seconds int) error }); ok {
		_ = tcp.SetLinger(0)
	}
	_ = conn.Close()
}

// abandon ends a request whose client has left. A client that has only closed its sending side
// is still listening, and must not be given an empty 200.
func (c *call) abandon() {
	if !c.out.started() {
		c.out.status = statusClientGone
	}
	if !c.out.hijacked {
		panic(http.ErrAbortHandler)
	}
}
