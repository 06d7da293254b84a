package problem

import (
	"encoding/json"
	"net/http"
	"strconv"
	"strings"
	"time"
)

const typePrefix = "https://github.com/semel/semel/blob/main/docs/errors.md#"

// Envelope is a policy's error_format: JSON values whose strings may hold placeholders.
type Envelope map[string]any

// Placeholders lists the names that an Envelope's strings may hold in braces.
var Placeholders = []string{"type", "title", "status", "detail", "code", "retryable", "action", "operation"}

// document is the RFC 9457 body.
type document struct {
	Type      string   `json:"type"`
	Title     string   `json:"title"`
	Status    int      `json:"status"`
	Detail    string   `json:"detail"`
	Code      Code     `json:"code"`
	Retryable bool     `json:"retryable"`
	Action    Action   `json:"action"`
	Violated  []string `json:"violated-policies,omitempty"`
	Operation string   `json:"operation,omitempty"`
}

// Seconds rounds a duration up to whole seconds.
func Seconds(d time.Duration) int64 {
	return int64((d + time.Second - 1) / time.Second)
}

// SetHeaders sets the headers that tell a client whether and when to retry.
func (p *Problem) SetHeaders(h http.Header) {
	if p.Action == Wait || p.Status == http.StatusTooManyRequests || p.Status == http.StatusServiceUnavailable {
		h.Set("Retry-After", strconv.FormatInt(max(1, Seconds(p.RetryAfter)), 10))
	}
	if !p.Action.Retryable() {
		h.Set("X-Should-Retry", "false")
	}
	if p.Challenge != "" {
		h.Set("WWW-Authenticate", p.Challenge)
	}
	h.Set("Cache-Control", "no-store")
	h.Set("X-Content-Type-Options", "nosniff")
}

// Write sends the refusal: as an RFC 9457 problem, or in the envelope if there is one.
func (p *Problem) Write(w http.ResponseWriter, envelope Envelope) {
	doc := document{p.typeURI(), p.Title, p.Status, p.Detail, p.Code, p.Action.Retryable(), p.Action, p.Violated, p.Operation}
	contentType, value := "application/problem+json", any(doc)
	if envelope != nil {
		contentType, value = "application/json", fill(map[string]any(envelope), doc.replacer())
	}
	body, _ := json.Marshal(value) // both forms hold JSON values alone
	body = append(body, '\n')

	p.SetHeaders(w.Header())
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(p.Status)
	_, _ = w.Write(body)
}

// typeURI goes by the title, which a route cannot change, so a renamed code keeps its type.
func (p *Problem) typeURI() string {
	for _, kind := range Kinds {
		if kind.Title == p.Title {
			return typePrefix + string(kind.Code)
		}
	}
	return "about:blank"
}

func (d document) replacer() *strings.Replacer {
	return strings.NewReplacer(
		"{type}", d.Type, "{title}", d.Title, "{status}", strconv.Itoa(d.Status), "{detail}", d.Detail,
		"{code}", string(d.Code), "{retryable}", strconv.FormatBool(d.Retryable), "{action}", string(d.Action),
		"{operation}", d.Operation,
	)
}

func fill(value any, placeholders *strings.Replacer) any {
	switch value := value.(type) {
	case string:
		return placeholders.Replace(value)
	case []any:
		filled := make([]any, len(value))
		for i, item := range value {
			filled[i] = fill(item, placeholders)
		}
		return filled
	case map[string]any:
		filled := make(map[string]any, len(value))
		for name, member := range value {
			filled[name] = fill(member, placeholders)
		}
		return filled
	default:
		return value
	}
}
