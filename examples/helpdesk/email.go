package main

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"mime/quotedprintable"
	"slices"
	"strings"
	"time"
)

// email is a message with what its headers need.
type email struct {
	id, firstID int64 // the message, and the first of its conversation
	thread      string
	to          string // has passed isBareAddress
	subject     string
	text        string
	date        time.Time
}

func (e *email) render(from string) []byte {
	messageID := func(id int64) string {
		return fmt.Sprintf("<%d.%s%s>", id, e.thread, from[strings.LastIndexByte(from, '@'):])
	}
	var out bytes.Buffer
	subject := e.subject
	if e.id != e.firstID {
		subject = "Re: " + subject
		fmt.Fprintf(&out, "In-Reply-To: %s\r\nReferences: %[1]s\r\n", messageID(e.firstID))
	}
	fmt.Fprintf(&out, "From: %s\r\nTo: %s\r\nSubject: %s\r\nDate: %s\r\nMessage-ID: %s\r\n",
		from, e.to, headerText(subject), e.date.Format(time.RFC1123Z), messageID(e.id))
	out.WriteString("MIME-Version: 1.0\r\nContent-Type: text/plain; charset=utf-8\r\nContent-Transfer-Encoding: quoted-printable\r\n\r\n")
	body := quotedprintable.NewWriter(&out)
	_, _ = body.Write([]byte(e.text))
	_ = body.Close()
	return out.Bytes()
}

// headerText makes any text one header value that reads back as it was written.
// mime.WordEncoder would pass on ASCII that looks like an encoded word, which a mail reader then decodes.
func headerText(text string) string {
	if !strings.Contains(text, "=?") && !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' }) {
		return text
	}
	var words []string
	for runes := range slices.Chunk([]rune(text), 9) { // short enough for RFC 2047's 76 characters a line
		words = append(words, "=?utf-8?b?"+base64.StdEncoding.EncodeToString([]byte(string(runes)))+"?=")
	}
	return strings.Join(words, "\r\n ")
}
