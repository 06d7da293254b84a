package main

import (
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// event is a JSON event, a FHIR entry or an HL7 message.
type event struct {
	format  string
	id      any // as JSON, it is unique within a source and a format
	payload string
	change  change // its Visit is empty if the event is about none
	fault   string // why it can never be accepted
}

type result struct {
	ID        any    `json:"id"`
	Status    string `json:"status"`
	Code      string `json:"code,omitempty"`
	Detail    string `json:"detail,omitempty"`
	Retryable *bool  `json:"retryable,omitempty"`
}

// accept applies the events that are new, in their order.
//
// It checks every id, not just those with a Semel-Attempt above 1: a first attempt that was held up
// here may be overtaken by the second.
func (c *call) accept(events ...event) ([]result, error) {
	if c.source == "" {
		return nil, refuse(http.StatusForbidden, "The caller has no source.")
	}
	results := make([]result, len(events))
	for i, e := range events {
		if e.fault != "" {
			results[i] = result{e.id, "error", "event_invalid", e.fault, new(false)}
			continue
		}
		isNew, err := c.record(e)
		if err == nil && isNew && e.change.Visit != "" {
			err = c.changeVisit(e.change)
		}
		if err != nil {
			return nil, err
		}
		if results[i] = (result{ID: e.id, Status: "accepted"}); !isNew {
			results[i].Status = "duplicate"
		}
	}
	return results, nil
}

func (c *call) record(e event) (isNew bool, err error) {
	attempt, _ := strconv.Atoi(c.Header.Get("Semel-Attempt"))
	args := []any{attempt <= 1, c.org, c.environment, c.source, e.format, asJSON(e.id)}
	isNew, err = c.changesRows(`INSERT INTO events (first_attempts, org, environment, source, format, id, payload)
		VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING`, append(args, e.payload)...)
	if err == nil && !isNew {
		_, err = c.tx.Exec(`UPDATE events SET first_attempts = first_attempts + ?
			WHERE (org, environment, source, format, id) = (?, ?, ?, ?, ?)`, args...)
	}
	return isNew, err
}

func (c *call) changesRows(statement string, args ...any) (bool, error) {
	outcome, err := c.tx.Exec(statement, args...)
	if err != nil {
		return false, err
	}
	n, err := outcome.RowsAffected()
	return n > 0, err
}

// acceptAll reads each item with parse, and answers with the results.
func acceptAll[T any](c *call, items []T, parse func(T) event) (*answer, error) {
	events := make([]event, len(items))
	for i, item := range items {
		events[i] = parse(item)
	}
	results, err := c.accept(events...)
	return reply(http.StatusOK, object{"results": results}), err
}

func takeEvent(c *call) (*answer, error) {
	return acceptAll(c, []json.RawMessage{c.body}, parseEvent)
}

func takeBatch(c *call) (*answer, error) {
	var batch struct{ Events []json.RawMessage }
	if err := c.decode(&batch); err != nil {
		return nil, err
	}
	return acceptAll(c, batch.Events, parseEvent)
}

func parseEvent(text json.RawMessage) event {
	var named struct{ ID json.RawMessage } // on its own, so that a faulty event still has its id
	_ = json.Unmarshal(text, &named)
	e := event{format: "json", id: named.ID, payload: string(text)}
	if id := ""; json.Unmarshal(named.ID, &id) == nil {
		e.id = id // one spelling, however it was escaped
	}
	if json.Unmarshal(text, &e.change) != nil || named.ID == nil || e.change.Visit == "" || e.change.At.IsZero() || !slices.Contains(stages, e.change.Type) {
		e.fault = "An event needs an id, a visit, a time (at, in RFC 3339) and a type: " + strings.Join(stages, ", ") + "."
	}
	return e
}

func listEvents(c *call) (*answer, error) {
	return c.page("events", `
		SELECT json_object('seq', seq, 'source', source, 'format', format, 'id', json(id)) AS document
		FROM events WHERE org = ? AND environment = ? AND seq > CAST(? AS INTEGER) ORDER BY seq LIMIT ?`, c.org, c.environment)
}
