package semel_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-chi/chi/v5"

	"github.com/semel/semel"
	"github.com/semel/semel/store"
	"github.com/semel/semel/store/sqlite"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// post sends a request as a client would, and prints its answer.
func post(api http.Handler, path, key string) {
	r := httptest.NewRequest(http.MethodPost, path, nil)
	r.Header.Set("Authorization", "Bearer ada")
	r.Header.Set("Idempotency-Key", key)
	w := httptest.NewRecorder()
	api.ServeHTTP(w, r)
	switch {
	case w.Header().Get("Content-Type") == "application/problem+json":
		fmt.Println(w.Code, "refused")
	case w.Header().Get("Idempotent-Replayed") == "true":
		fmt.Println(w.Code, strings.TrimSpace(w.Body.String()), "(replayed)")
	default:
		fmt.Println(w.Code, strings.TrimSpace(w.Body.String()))
	}
}

// A Guard around a net/http mux, with its records in a SQLite file.
func Example() {
	policy := must(semel.ParsePolicy([]byte(`
callers: {api: {header: Authorization}}
limits: {requests: {window: 3/60s}}
defaults: {caller: api, limits: [requests], idempotency: {}}
`)))
	folder := must(os.MkdirTemp("", "example"))
	defer os.RemoveAll(folder)
	records := must(sqlite.Open(filepath.Join(folder, "semel.db")))
	defer records.Close()
	guard := must(semel.New(policy, semel.Config{Store: records}))
	defer func() { _ = guard.Shutdown(context.Background()) }()

	orders := 0
	mux := http.NewServeMux()
	mux.HandleFunc("POST /orders", func(w http.ResponseWriter, _ *http.Request) {
		orders++
		fmt.Fprintln(w, "order", orders)
	})
	api := guard.Handler(mux)

	for _, key := range []string{"a", "a", "b", "c"} {
		post(api, "/orders", key)
	}
	// Output:
	// 200 order 1
	// 200 order 1 (replayed)
	// 200 order 2
	// 429 refused
}

type userKey struct{}

// With chi, after the service's own authentication.
func ExampleGuard_Handler_chi() {
	policy := must(semel.ParsePolicy([]byte(`
callers: {user: {func: true}}
limits: {requests: {window: 1/60s, tiers: [{when: {plan: pro}, window: 2/60s}]}}
defaults: {caller: user, limits: [requests]}
`)))
	guard := must(semel.New(policy, semel.Config{Callers: map[string]semel.CallerFunc{
		"user": func(r *http.Request) (semel.Caller, error) {
			name, _ := r.Context().Value(userKey{}).(string)
			return semel.Caller{ID: name, Attributes: map[string]string{"plan": "pro"}}, nil
		},
	}}))
	defer func() { _ = guard.Shutdown(context.Background()) }()

	authenticate := func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			name := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ") // a real service checks it
			next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), userKey{}, name)))
		})
	}
	router := chi.NewRouter()
	router.Use(authenticate, guard.Handler)
	router.Post("/notes/{id}", func(w http.ResponseWriter, r *http.Request) {
		caller, _ := semel.CallerFrom(r.Context())
		fmt.Fprintln(w, "note", chi.URLParam(r, "id"), "by", caller.ID)
	})

	for range 3 {
		post(router, "/notes/7", "")
	}
	// Output:
	// 200 note 7 by ada
	// 200 note 7 by ada
	// 429 refused
}

// The message is committed and its answer fails. The retry finds it instead of sending another.
func ExampleRecoverFunc() {
	policy := must(semel.ParsePolicy([]byte(`
callers: {api: {header: Authorization}}
defaults: {caller: api, idempotency: {on_failure: recover}}
`)))
	messages := map[string]string{} // a table with a unique column for the operation
	guard := must(semel.New(policy, semel.Config{
		Store: store.Memory(),
		Recover: func(w http.ResponseWriter, _ *http.Request, operation string) error {
			message, ok := messages[operation]
			if !ok {
				return semel.ErrNotStarted
			}
			_, err := fmt.Fprintln(w, message)
			return err
		},
	}))
	defer func() { _ = guard.Shutdown(context.Background()) }()

	api := guard.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		messages[semel.OperationFrom(r.Context()).ID] = "message queued"
		http.Error(w, "failed after the commit", http.StatusInternalServerError)
	}))
	post(api, "/messages", "a")
	post(api, "/messages", "a")
	// Output:
	// 500 failed after the commit
	// 200 message queued (replayed)
}

// The draft is paid for once, although saving it fails the first time.
func ExampleCheckpoint() {
	policy := must(semel.ParsePolicy([]byte(`
callers: {api: {header: Authorization}}
limits: {budget: {spend: 500/month}}
defaults: {caller: api, limits: [budget], estimate: 10, idempotency: {on_failure: rerun}}
`)))
	guard := must(semel.New(policy, semel.Config{Store: store.Memory()}))
	defer func() { _ = guard.Shutdown(context.Background()) }()

	saveErrors := []error{errors.New("the database is busy"), nil}
	api := guard.Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		draft, err := semel.Checkpoint(r.Context(), "draft", func(context.Context) (string, error) {
			fmt.Println("paying for a draft")
			semel.SetCost(w, 7)
			return "Dear Ada", nil
		})
		if err == nil {
			err, saveErrors = saveErrors[0], saveErrors[1:]
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		fmt.Fprintln(w, draft)
	}))
	post(api, "/drafts", "a")
	post(api, "/drafts", "a")
	// Output:
	// paying for a draft
	// 500 the database is busy
	// 200 Dear Ada
}
