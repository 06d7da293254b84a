package main

import (
	"context"
	"database/sql"
	"errors"
	"net/http"
)

type conversation struct {
	ID       int64     `json:"id"`
	Customer string    `json:"customer"`
	Subject  string    `json:"subject"`
	Message  *message  `json:"message,omitempty"` // the one that a request made
	Messages []message `json:"messages,omitempty"`
	Drafts   []draft   `json:"drafts,omitempty"`
}

type message struct {
	ID            int64  `json:"id"`
	Text          string `json:"text"`
	DeliveryState string `json:"deliveryState"`
	DeliveryNote  string `json:"deliveryNote,omitempty"`
}

// messageColumns shows a message whose data is going out this moment as still queued.
const messageColumns = `m.id, m.text, iif(m.state = 'sending', 'queued', m.state), m.note`

func (m *message) fields() []any { return []any{&m.ID, &m.Text, &m.DeliveryState, &m.DeliveryNote} }

func (a *app) showConversation(w http.ResponseWriter, r *http.Request, workspace string) error {
	c, err := a.loadConversation(r.Context(), workspace, conversationID(r))
	if err != nil {
		return err
	}
	c.Drafts, err = queryAll(r.Context(), a.db, (*draft).fields,
		`SELECT `+draftColumns+` FROM drafts WHERE conversation = ? ORDER BY id DESC LIMIT 20`, c.ID)
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, c)
}

func (a *app) loadConversation(ctx context.Context, workspace string, id int64) (*conversation, error) {
	c := &conversation{ID: id}
	err := a.db.QueryRowContext(ctx, `SELECT customer, subject FROM conversations WHERE id = ? AND workspace = ?`, id, workspace).
		Scan(&c.Customer, &c.Subject)
	if errors.Is(err, sql.ErrNoRows) {
		return nil, errNoConversation
	}
	if err != nil {
		return nil, err
	}
	c.Messages, err = queryAll(ctx, a.db, (*message).fields, `SELECT `+messageColumns+` FROM messages m WHERE conversation = ? ORDER BY id`, id)
	return c, err
}

// deleteConversation takes its messages and drafts with it, and leaves their operations.
func (a *app) deleteConversation(w http.ResponseWriter, r *http.Request, workspace string) error {
	deleted, err := changesRow(r.Context(), a.db, `DELETE FROM conversations WHERE id = ? AND workspace = ?`, conversationID(r), workspace)
	if err != nil {
		return err
	}
	if !deleted {
		return errNoConversation
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}
