package main

import (
	"bytes"
	"io"
	"log"
	"net"
	"slices"
	"sync"
	"testing"

	"github.com/emersion/go-smtp"
)

// The stages of an SMTP session at which a test can step in.
const (
	atHello = "hello"
	atRcpt  = "rcpt"
	atData  = "data" // the server has the whole message, and has yet to say so
)

// testSMTP is a real SMTP server that remembers every message whose data it has read to the end.
type testSMTP struct {
	url    string
	stepIn func(stage string, conn net.Conn) error

	lock     sync.Mutex
	received []receivedMail
}

type receivedMail struct {
	caughtMail
	raw string
}

func startSMTP(t *testing.T, stepIn func(stage string, conn net.Conn) error) *testSMTP {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	s := &testSMTP{url: "smtp://" + listener.Addr().String(), stepIn: stepIn}
	if stepIn == nil {
		s.stepIn = func(string, net.Conn) error { return nil }
	}
	server := smtp.NewServer(smtp.BackendFunc(func(c *smtp.Conn) (smtp.Session, error) {
		return &testSession{testSMTP: s, conn: c.Conn()}, s.stepIn(atHello, c.Conn())
	}))
	server.ErrorLog = log.New(io.Discard, "", 0) // its clients are killed on purpose
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = listener.Close() })
	return s
}

// withText returns the messages received that have this text.
func (s *testSMTP) withText(text string) []receivedMail {
	s.lock.Lock()
	defer s.lock.Unlock()
	return slices.DeleteFunc(slices.Clone(s.received), func(m receivedMail) bool { return m.Text != text })
}

type testSession struct {
	*testSMTP
	conn net.Conn
	to   string
}

func (s *testSession) Mail(string, *smtp.MailOptions) error { return nil }
func (s *testSession) Reset()                               {}
func (s *testSession) Logout() error                        { return nil }

func (s *testSession) Rcpt(to string, _ *smtp.RcptOptions) error {
	s.to += to
	return s.stepIn(atRcpt, s.conn)
}

func (s *testSession) Data(data io.Reader) error {
	raw, err := io.ReadAll(data)
	if err != nil {
		return err
	}
	caught, err := readMail(s.to, bytes.NewReader(raw))
	if err != nil {
		return err
	}
	s.lock.Lock()
	s.received = append(s.received, receivedMail{caught, string(raw)})
	s.lock.Unlock()
	return s.stepIn(atData, s.conn)
}
