package main

import (
	"cmp"
	"crypto/rand"
	"mime"
	"net/http"
	"strings"
	"time"
)

var triggerStages = map[string]string{"A04": "registered", "A01": "admitted", "A02": "transferred", "A03": "discharged", "A11": "cancelled"}

// message is an HL7 v2 message. Its values keep their escapes, so that an ACK can echo them.
type message struct {
	text                 string
	headers              int // how many MSH segments it has
	separator, component string
	segments             map[string][]string // the first of each name, indexed by field number
}

func parseMessage(text string) message {
	m := message{text: text, separator: "|", component: "^", segments: map[string][]string{}}
	for line := range strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune("\r\n\x0b\x1c", r) }) {
		line = strings.TrimLeft(line, "\ufeff \t")
		if strings.HasPrefix(line, "MSH") && len(line) > 4 {
			if m.headers++; m.headers == 1 {
				m.separator, m.component = line[3:4], line[4:5]
				m.segments["MSH"] = append([]string{"MSH", m.separator}, strings.Split(line[4:], m.separator)...)
			}
		} else if fields := strings.Split(line, m.separator); m.headers > 0 && m.segments[fields[0]] == nil {
			m.segments[fields[0]] = fields
		}
	}
	return m
}

func nth(list []string, i int) string {
	if i < len(list) {
		return list[i]
	}
	return ""
}

func (m message) field(segment string, n int) string { return nth(m.segments[segment], n) }

// part returns a component of a field, counted from 1.
func (m message) part(segment string, n, component int) string {
	return nth(strings.Split(m.field(segment, n), m.component), component-1)
}

// event knows a message by its sender (MSH-3 and MSH-4) and its control id (MSH-10).
func (m message) event() event {
	e := event{format: "hl7v2", id: []string{m.field("MSH", 3), m.field("MSH", 4), m.field("MSH", 10)}, payload: m.text}
	if m.headers != 1 || m.field("MSH", 10) == "" {
		e.fault = "A message needs exactly one MSH segment with a control id in its tenth field"
	} else if m.part("MSH", 9, 1) == "ADT" {
		e.change = change{
			Visit: m.part("PV1", 19, 1), Type: cmp.Or(triggerStages[m.part("MSH", 9, 2)], "updated"),
			At:      parseHL7Time(cmp.Or(m.part("EVN", 2, 1), m.part("MSH", 7, 1))),
			Patient: m.part("PID", 3, 1), Location: m.field("PV1", 3),
		}
	}
	return e
}

// parseHL7Time reads a time of any precision, as UTC if it has no offset. An unreadable one is the zero time.
func parseHL7Time(text string) time.Time {
	digits, zone := text, ""
	if i := strings.IndexAny(text, "+-"); i >= 0 {
		digits, zone = text[:i], "-0700"
	}
	const layout = "20060102150405"
	at, _ := time.Parse(layout[:min(len(digits), len(layout))]+zone, text)
	return at
}

// ack is in the message's own delimiters, with its sender and receiver swapped.
func (m message) ack(code, detail string) []byte {
	msh := func(n int) string { return m.field("MSH", n) }
	header := []string{
		"MSH", cmp.Or(msh(2), `^~\&`), msh(5), msh(6), msh(3), msh(4), time.Now().UTC().Format("20060102150405-0700"), "",
		strings.Join([]string{"ACK", m.part("MSH", 9, 2), "ACK"}, m.component), rand.Text()[:20], cmp.Or(msh(11), "P"), cmp.Or(msh(12), "2.5"),
	}
	status := []string{"MSA", code, msh(10)}
	if detail != "" {
		status = append(status, detail)
	}
	return []byte(strings.Join(header, m.separator) + "\r" + strings.Join(status, m.separator) + "\r")
}

// takeHL7 takes a JSON list of messages, or one raw message. A failure of the database is an HTTP 503
// and never a negative ACK, after which an interface engine would give the message up.
func takeHL7(c *call) (*answer, error) {
	if mediaType, _, _ := mime.ParseMediaType(c.Header.Get("Content-Type")); mediaType == "application/json" {
		var batch struct{ Messages []string }
		if err := c.decode(&batch); err != nil {
			return nil, err
		}
		return acceptAll(c, batch.Messages, func(text string) event { return parseMessage(text).event() })
	}
	const contentType = "x-application/hl7-v2+er7"
	m := parseMessage(string(c.body))
	e := m.event()
	if e.fault != "" {
		return nil, &answer{http.StatusBadRequest, contentType, m.ack("AE", e.fault)}
	}
	_, err := c.accept(e)
	return &answer{http.StatusOK, contentType, m.ack("AA", "")}, err
}
