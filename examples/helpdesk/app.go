package main

import (
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strconv"

	"golang.org/x/sync/singleflight"
)

const maxBody = 128 << 10

// app is the helpdesk. It has no authentication, limits or idempotency keys of its own:
// it believes the Semel-* headers, so only the gateway may be able to reach it.
type app struct {
	db       *sql.DB
	model    *model
	courier  *courier
	drafting singleflight.Group // by operation
}

func (a *app) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST /conversations", endpoint(a.startConversation))
	mux.Handle("GET /conversations/{id}", endpoint(a.showConversation))
	mux.Handle("DELETE /conversations/{id}", endpoint(a.deleteConversation))
	mux.Handle("POST /conversations/{id}/reply", endpoint(a.reply))
	mux.Handle("POST /conversations/{id}/ai-draft", endpoint(a.draftReply))
	mux.Handle("GET /search", endpoint(a.search))
	mux.Handle("GET /internal/operations/{operation}", endpoint(a.lookUpOperation))
	return mux
}

// endpoint is a handler that acts for one workspace and may fail.
type endpoint func(w http.ResponseWriter, r *http.Request, workspace string) error

func (e endpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	err := error(refuse(http.StatusUnauthorized, "The request names no workspace. Send it through the gateway."))
	if workspace := r.Header.Get("Semel-Caller-Workspace"); workspace != "" {
		r.Body = http.MaxBytesReader(w, r.Body, maxBody)
		err = e(w, r, workspace)
	}
	if err == nil {
		return
	}
	answer, expected := errors.AsType[*refusal](err)
	if !expected {
		slog.Error("a request failed", "route", r.Pattern, "attempt", r.Header.Get("Semel-Attempt"), "error", err)
		answer = refuse(http.StatusInternalServerError, "Something went wrong. Try again with the same Idempotency-Key.")
	}
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(answer.Status)
	_ = json.NewEncoder(w).Encode(answer)
}

// refusal is an error that the client may read.
type refusal struct {
	Status int    `json:"status"`
	Title  string `json:"title"`
	Detail string `json:"detail"`
}

func (r *refusal) Error() string { return r.Detail }

func refuse(status int, format string, args ...any) *refusal {
	return &refusal{status, http.StatusText(status), fmt.Sprintf(format, args...)}
}

// Another workspace's conversation gets the same answer as one that does not exist.
var errNoConversation = refuse(http.StatusNotFound, "There is no such conversation.")

// conversationID gives 0, which no conversation has, for anything but an id as the app writes it.
func conversationID(r *http.Request) int64 {
	id, _ := strconv.ParseInt(r.PathValue("id"), 10, 64)
	if strconv.FormatInt(id, 10) != r.PathValue("id") {
		return 0
	}
	return id
}

// readJSON leaves into as it is if the body is empty.
func readJSON(r *http.Request, into any) error {
	body, err := io.ReadAll(r.Body)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return refuse(http.StatusRequestEntityTooLarge, "The body is over %d bytes.", maxBody)
	}
	if err == nil && len(body) > 0 {
		err = json.Unmarshal(body, into)
	}
	if err != nil {
		return refuse(http.StatusBadRequest, "The body is not the JSON object that this route takes: %v.", err)
	}
	return nil
}

func writeJSON(w http.ResponseWriter, status int, value any) error {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // a client that has left is no failure of the app's
	return nil
}
