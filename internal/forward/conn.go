package forward

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"
	"time"
)

// unwatchedWait is how long a read may block before its context is watched. Most answers come
// sooner, and so are spared the cost of a watch.
const unwatchedWait = 25 * time.Millisecond

var errHeaderTooLarge = fmt.Errorf("the answer's headers are over %d KiB", maxAnswerHeader>>10)

// conn is a connection of the lean path. Its Read keeps the current call's deadlines.
type conn struct {
	socket *net.TCPConn
	raw    syscall.RawConn
	reader *bufio.Reader
	head   []byte

	peek   func(fd uintptr) // made once, since a closure would be allocated for every look
	silent bool             // what peek found

	call     *call
	unwatch  func() bool
	room     int64 // for the head that is being read
	heard    bool  // some of an answer has come
	lastRead time.Duration
	failed   error
}

func dial(c *call, address string) (*conn, error) {
	ctx, cancel := c.dialContext()
	defer cancel()
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	k := &conn{socket: socket.(*net.TCPConn)}
	if k.raw, err = k.socket.SyscallConn(); err != nil {
		return nil, errors.Join(err, socket.Close())
	}
	k.reader = bufio.NewReader(k)
	k.peek = func(fd uintptr) { k.silent = wouldBlock(fd) }
	return k, nil
}

func (k *conn) Close() error { return k.socket.Close() }

// quiet reports whether the connection is open, with nothing to read.
func (k *conn) quiet() bool {
	return k.raw.Control(k.peek) == nil && k.silent
}

// watch closes the connection when the call's context ends.
func (k *conn) watch() {
	if k.unwatch == nil {
		k.unwatch = context.AfterFunc(k.call.ctx, func() { _ = k.Close() })
	}
}

// detach ends the call's use of the connection, and reports whether its context left it open.
func (k *conn) detach() bool {
	open := k.unwatch == nil || k.unwatch()
	k.call, k.unwatch = nil, nil
	return open
}

// Read repeats a failure, because the parser reads on after one that comes in mid-line.
func (k *conn) Read(p []byte) (n int, err error) {
	if k.failed == nil {
		n, k.failed = k.read(p)
	}
	return n, k.failed
}

func (k *conn) read(p []byte) (int, error) {
	c := k.call
	if k.room <= 0 {
		return 0, errHeaderTooLarge
	}
	if c.relay.waiting() && k.quiet() {
		if err := c.relay.pause(); err != nil {
			return 0, err
		}
	}
	began := now()
	for left := c.silence; left > 0; left = c.upload.silenceLeft(began, c.silence) {
		if err := c.ctx.Err(); err != nil {
			return 0, err
		}
		if k.unwatch == nil {
			left = min(left, unwatchedWait)
		}
		_ = k.socket.SetReadDeadline(epoch.Add(now() + left)) // on a closed socket the read fails too
		n, err := k.socket.Read(p)
		if err == nil || !errors.Is(err, os.ErrDeadlineExceeded) {
			k.room -= int64(n)
			k.heard = k.heard || n > 0
			k.lastRead = now()
			return n, err
		}
		k.watch()
	}
	return 0, ErrSilent
}

// send writes the head, and returns how many bytes have left.
func (k *conn) send() (sent int, err error) {
	c := k.call
	for wait := min(c.silence, unwatchedWait); ; wait = c.silence {
		_ = k.socket.SetWriteDeadline(epoch.Add(now() + wait))
		n, err := k.socket.Write(k.head[sent:])
		if sent += n; err == nil || !errors.Is(err, os.ErrDeadlineExceeded) {
			return sent, err
		}
		if wait == c.silence && n == 0 {
			return sent, ErrSilent
		}
		k.watch()
	}
}
