package eventbatch

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

// MaxAnswer is the longest answer to a batch that is read.
const MaxAnswer = 4 << 20

// Result is what the server made of one event.
type Result struct {
	Accepted  bool // now, or before
	Retryable bool
	Code      string
	Detail    string
	Raw       json.RawMessage // nil where the answer had no results
}

// Reason says why the event was not accepted, in the server's words.
func (r Result) Reason() string {
	if r.Detail == "" {
		return cmp.Or(r.Code, "error")
	}
	return cmp.Or(r.Code, "error") + ": " + r.Detail
}

var errMismatch = errors.New("the results do not match the events sent")

// Results reads a 2xx answer, and returns a result for each id in turn. An answer without results
// accepts them all. After an error, nothing is known of any.
func Results(answer io.Reader, ids []string) ([]Result, error) {
	body, err := io.ReadAll(answer)
	body = bytes.TrimLeft(body, "\ufeff \t\r\n")
	var top struct{ Results []json.RawMessage }
	switch {
	case len(body) > 0 && body[0] != '{': // whatever its end, it has no results
	case err != nil:
		return nil, fmt.Errorf("reading the results: %w", err)
	case len(body) > 0 && json.Unmarshal(body, &top) != nil:
		return nil, errors.New("the results are unreadable")
	}
	results := make([]Result, len(ids))
	if top.Results == nil {
		for i := range results {
			results[i].Accepted = true
		}
		return results, nil
	}
	if len(top.Results) != len(ids) {
		return nil, errMismatch
	}
	places := make(map[string][]int, len(ids)) // an id may be in a batch twice
	for i, id := range ids {
		places[id] = append(places[id], i)
	}
	for _, raw := range top.Results {
		id, result, err := readResult(raw)
		if err != nil {
			return nil, err
		}
		if len(places[id]) == 0 {
			return nil, errMismatch
		}
		results[places[id][0]], places[id] = result, places[id][1:]
	}
	return results, nil
}

func readResult(raw json.RawMessage) (id string, r Result, err error) {
	var fields struct {
		ID, Code, Detail, Message json.RawMessage
		Status                    string
		Retryable                 *bool
	}
	if json.Unmarshal(raw, &fields) != nil {
		return "", r, errors.New("a result is unreadable")
	}
	r = Result{Raw: raw, Code: text(fields.Code), Detail: cmp.Or(text(fields.Detail), text(fields.Message))}
	switch {
	case fields.Status == "accepted", fields.Status == "duplicate":
		r.Accepted = true
	case fields.Retryable != nil:
		r.Retryable = *fields.Retryable
	case fields.Status == "error":
		r.Retryable = r.Code == "processing_error"
	default:
		return "", r, errors.New(`a result's status is not "accepted", "duplicate" or "error"`)
	}
	return text(fields.ID), r, nil
}
