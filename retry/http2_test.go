package retry_test

import (
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/http2"

	"github.com/semel/semel/retry"
)

// resetEveryStream speaks just enough HTTP/2 to take each request and reset it.
func resetEveryStream(conn net.Conn, requests *atomic.Int64) {
	defer conn.Close()
	_, _ = io.CopyN(io.Discard, conn, int64(len(http2.ClientPreface)))
	framer := http2.NewFramer(conn, conn)
	for err := framer.WriteSettings(); err == nil; {
		var frame http2.Frame
		frame, err = framer.ReadFrame()
		if headers, ok := frame.(*http2.HeadersFrame); ok {
			requests.Add(1)
			err = framer.WriteRSTStream(headers.StreamID, http2.ErrCodeProtocol)
		}
	}
}

// Left to itself, the HTTP/2 transport sends a bodiless write again after such a reset.
func TestNoAttemptIsMadeUnseenOverHTTP2(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	var requests atomic.Int64
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go resetEveryStream(conn, &requests)
		}
	}()
	base := &http.Transport{Protocols: new(http.Protocols)}
	base.Protocols.SetUnencryptedHTTP2(true)
	defer base.CloseIdleConnections()
	client := newClient(t, retry.Config{Base: base, KeyHeader: retry.NoKey, AttemptTimeout: 5 * time.Second})
	for _, body := range []string{"", "{}"} {
		_, failure := do(client, request(t.Context(), "POST", "http://"+listener.Addr().String(), body))
		if n := requests.Swap(0); n != 1 || failure == nil || failure.Reason != retry.Uncertain {
			t.Errorf("with body %q: got %v after %d requests", body, failure, n)
		}
	}
}
