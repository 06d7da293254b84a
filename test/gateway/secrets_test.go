package gateway_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const (
	oldStoreKey = "the-old-store-key-of-this-test"
	newStoreKey = "the-new-store-key-of-this-test"
)

func (g *gateway) restartWithKeys(t *testing.T, keys string) {
	g.Kill()
	g.Env = []string{"SEMEL_STORE_KEYS=" + keys}
	g.Start(t)
}

// storeFiles returns the bytes of the store and of its write-ahead log.
func (g *gateway) storeFiles(t *testing.T) (all string) {
	paths, err := filepath.Glob(filepath.Join(g.Dir, "semel.db*"))
	must(t, err)
	for _, path := range paths {
		content, err := os.ReadFile(path)
		must(t, err)
		all += string(content)
	}
	return all
}

func TestStoreKeysRotateAndALostOneRunsNothingAgain(t *testing.T) {
	t.Parallel()
	app := startApp(t)
	g := startGateway(t, app.url, keyedPolicy)
	first := map[string]answer{"plain": g.post("/", "plain").is(t, "201")}
	g.restartWithKeys(t, oldStoreKey)
	first["old"] = g.post("/", "old").is(t, "201")
	g.restartWithKeys(t, newStoreKey+","+oldStoreKey)
	first["new"] = g.post("/", "new").is(t, "201")
	for key, got := range first {
		if readable := strings.Contains(g.storeFiles(t), got.body); readable != (key == "plain") {
			t.Errorf("whether the %s answer can be read in the store: %v", key, readable)
		}
	}

	for keys, readable := range map[string]string{"": "plain", newStoreKey: "plain new", oldStoreKey + " " + newStoreKey: "plain old new"} {
		g.restartWithKeys(t, keys)
		for key := range first {
			got := g.post("/", key)
			if strings.Contains(readable, key) && got.body != first[key].body || !strings.Contains(readable, key) && got.outcome() != "503 store_unavailable" {
				t.Errorf("with the keys %q, the %s answer is %v", keys, key, got)
			}
			if runs := app.runsOf(key); runs != 1 {
				t.Fatalf("with the keys %q, the %s request has run %d times", keys, key, runs)
			}
		}
	}
	g.awaitLog(t, "not in SEMEL_STORE_KEYS")
}

func TestNoCredentialKeyOrBodyIsLoggedOrStored(t *testing.T) {
	t.Parallel()
	checkpointURLs := make(chan string, 16)
	g := newGateway(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		if url := r.Header.Get("Semel-Checkpoints"); url != "" {
			checkpointURLs <- url
			if got := do(oneShotClient, newRequest(http.MethodPut, url+"/work", "SECRET-checkpoint")); got.body != "SECRET-checkpoint" {
				t.Errorf("the checkpoint got %v", got)
			}
		}
		switch r.URL.Path {
		case "/lost":
			panic(http.ErrAbortHandler)
		case "/garbled":
			conn, _, _ := http.NewResponseController(w).Hijack()
			fmt.Fprint(conn, "SECRET-answer in place of a status line\r\n\r\n")
			_ = conn.Close()
		default:
			w.Header().Set("Set-Cookie", "session=SECRET-set-cookie")
			fmt.Fprint(w, `{"results": "SECRET-answer"}`)
		}
	}), `
callers: {any: {header: Authorization}, known: {keys: keys.yaml}, token: {jwt: {secret: SECRET-of-the-token-issuer-32-bytes}}}
limits: {few: {window: 1/1h}}
defaults: {caller: any}
routes:
  - {match: /known, caller: known}
  - {match: /token, caller: token}
  - {match: /limited, limits: [few]}
  - {match: /small, body: {max: 4}}
  - {match: /events, events: {id: /id}}
  - {match: /*, idempotency: {}}
`)
	g.write(t, "keys.yaml", keysFile("someone"))
	g.Env = []string{"SEMEL_STORE_KEYS=SECRET-store-key-of-this-test", "SEMEL_ADMIN_TOKEN=SECRET-admin-token-of-this-test-alone"}
	g.Start(t)

	const event = `{"id": "SECRET-id", "note": "SECRET-body"}`
	var refusals string
	for _, c := range []struct{ path, key, body, want string }{
		{"/write", "SECRET-key", event, "200"},
		{"/write", "SECRET-key", event, "200"},
		{"/write", "SECRET-key", "SECRET-other", "422 idempotency_key_reused"},
		{"/write", `"SECRET-unclosed`, event, "400 idempotency_key_invalid"},
		{"/lost", "SECRET-lost", event, "503 upstream_interrupted"},
		{"/lost", "SECRET-lost", event, "409 idempotency_outcome_unknown"},
		{"/garbled", "SECRET-garbled", event, "503 upstream_interrupted"},
		{"/known", "", event, "401 unauthenticated"},
		{"/token", "", event, "401 unauthenticated"},
		{"/limited", "", event, "200"},
		{"/limited", "", event, "429 rate_limited"},
		{"/small", "", event, "413 body_too_large"},
		{"/events", "", `{"id": SECRET-unquoted}`, "400 body_invalid"},
		{"/events", "", event, "503 upstream_interrupted"},
	} {
		got := do(g.client, newRequest(http.MethodPost, g.url+c.path+"?token=SECRET-query", c.body, "Idempotency-Key", c.key,
			"Authorization", "Bearer SECRET.bearer.token", "Cookie", "SECRET-cookie", "Content-Type", "application/json")).is(t, c.want)
		if got.status != 200 {
			refusals += fmt.Sprintln(got.header, got.body)
		}
	}
	g.awaitLog(t, "/events")
	metrics := do(oneShotClient, newRequest(http.MethodGet, g.admin+"/metrics", "")).is(t, "200").body
	checkpointToken := filepath.Base(<-checkpointURLs)
	for place, text := range map[string]string{"log": g.Output(), "store": g.storeFiles(t), "refusals": refusals, "metrics": metrics} {
		for _, secret := range []string{"SECRET", checkpointToken} {
			if at := strings.Index(text, secret); at >= 0 {
				t.Errorf("in the %s: %q", place, text[max(0, at-150):min(len(text), at+50)])
			}
		}
	}
}
