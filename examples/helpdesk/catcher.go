package main

import (
	"io"
	"log/slog"
	"mime"
	"mime/quotedprintable"
	"net/http"
	"net/mail"
	"strings"
	"sync"

	"github.com/emersion/go-smtp"
)

const maxCaught = 1000

type caughtMail struct {
	To      string `json:"to"`
	Subject string `json:"subject"`
	Text    string `json:"text"`
}

// catcher is an SMTP server that passes nothing on. It logs what arrives, and serves the latest as JSON.
type catcher struct {
	lock   sync.Mutex
	caught []caughtMail
}

func (c *catcher) smtpServer() *smtp.Server {
	server := smtp.NewServer(smtp.BackendFunc(func(*smtp.Conn) (smtp.Session, error) { return &catcherSession{catcher: c}, nil }))
	server.Domain, server.MaxMessageBytes, server.MaxRecipients, server.ReadTimeout = "localhost", 256<<10, 10, smtpTimeout
	return server
}

func (c *catcher) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	c.lock.Lock()
	caught := append([]caughtMail{}, c.caught...)
	c.lock.Unlock()
	_ = writeJSON(w, http.StatusOK, caught)
}

type catcherSession struct {
	*catcher
	to []string
}

func (s *catcherSession) Mail(string, *smtp.MailOptions) error { return nil }
func (s *catcherSession) Reset()                               { s.to = nil }
func (s *catcherSession) Logout() error                        { return nil }

func (s *catcherSession) Rcpt(to string, _ *smtp.RcptOptions) error {
	s.to = append(s.to, to)
	return nil
}

func (s *catcherSession) Data(data io.Reader) error {
	caught, err := readMail(strings.Join(s.to, ", "), data)
	if err != nil {
		return err
	}
	s.lock.Lock()
	defer s.lock.Unlock()
	s.caught = append(s.caught[max(0, len(s.caught)-maxCaught+1):], caught)
	slog.Info("the catcher got mail", "to", caught.To, "subject", caught.Subject, "text", caught.Text)
	return nil
}

// readMail undoes email.render.
func readMail(to string, data io.Reader) (caughtMail, error) {
	parsed, err := mail.ReadMessage(data)
	if err != nil {
		return caughtMail{}, err
	}
	subject, err := new(mime.WordDecoder).DecodeHeader(parsed.Header.Get("Subject"))
	if err != nil {
		return caughtMail{}, err
	}
	text, err := io.ReadAll(quotedprintable.NewReader(parsed.Body))
	return caughtMail{to, subject, strings.TrimSuffix(strings.ReplaceAll(string(text), "\r\n", "\n"), "\n")}, err
}
