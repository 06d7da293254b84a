package main

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

// kind is a collection of small documents. Semel counts them, so the app does not.
type kind struct {
	name, path string
	fields     []string                   // strings, all required
	check      func(document object) bool // beyond that; may be nil
	hasSecret  bool                       // made here, shown once, and good for a token
}

var kinds = []kind{
	{name: "note", path: "/v1/notes", fields: []string{"visit", "text"}},
	{name: "webhook", path: "/v1/webhooks", fields: []string{"url"}, check: isHTTPS},
	{name: "app", path: "/v1/apps", fields: []string{"name", "source"}},
	{name: "secret", path: "/v1/apps/{app}/secrets", hasSecret: true},
	{name: "api_key", path: "/v1/apps/{app}/api-keys", hasSecret: true},
	{name: "public_key", path: "/v1/apps/{app}/public-keys", fields: []string{"pem"}, check: isPublicKey},
}

func isHTTPS(webhook object) bool {
	target, err := url.Parse(webhook["url"].(string))
	return err == nil && target.Scheme == "https" && target.Host != ""
}

func isPublicKey(key object) bool {
	block, _ := pem.Decode([]byte(key["pem"].(string)))
	if block == nil {
		return false
	}
	_, err := x509.ParsePKIXPublicKey(block.Bytes)
	return err == nil
}

func (k kind) create(c *call) (*answer, error) {
	var sent object
	if len(k.fields) > 0 {
		if err := c.decode(&sent); err != nil {
			return nil, err
		}
	}
	id := k.name + "_" + strings.ToLower(rand.Text())
	document := object{"id": id}
	for _, name := range k.fields {
		if text, _ := sent[name].(string); text == "" {
			return nil, refuse(http.StatusUnprocessableEntity, "The body needs a string named "+name+".")
		}
		document[name] = sent[name]
	}
	if k.check != nil && !k.check(document) {
		return nil, refuse(http.StatusUnprocessableEntity, "A url must be https, and a pem a PUBLIC KEY block.")
	}
	stored, secret := asJSON(document), ""
	if k.hasSecret {
		secret = rand.Text()
		document["secret"] = secret
	}
	return reply(http.StatusCreated, document), c.store(k.name, id, c.PathValue("app"), stored, secret)
}

// store writes a resource, as a part of one of the tenant's apps if app is set.
func (c *call) store(kind, id, app, document, secret string) error {
	var hash []byte
	if secret != "" {
		hash = hashSecret(secret)
	}
	stored, err := c.changesRows(`REPLACE INTO resources SELECT ?1, ?2, ?3, ?4, ?5, ?6, ?7
		WHERE ?5 = '' OR EXISTS (SELECT 1 FROM resources WHERE (id, kind, org, environment) = (?5, 'app', ?3, ?4))`,
		id, kind, c.org, c.environment, app, document, hash)
	if err == nil && !stored {
		return refuse(http.StatusNotFound, "There is no such app.")
	}
	return err
}

func hashSecret(secret string) []byte {
	sum := sha256.Sum256([]byte(secret))
	return sum[:]
}

func (k kind) list(c *call) (*answer, error) {
	return c.page(k.name+"s", `SELECT document FROM resources WHERE (org, environment, kind, app) = (?, ?, ?, ?) AND id > ? ORDER BY id LIMIT ?`,
		c.org, c.environment, k.name, c.PathValue("app"))
}

// remove says 404 only if the organization has nothing by this id. Semel takes a 404 as proof that the
// thing is gone and frees its place, also when the path names it with a suffix or under a respelled app.
func (k kind) remove(c *call) (*answer, error) {
	id := c.PathValue("id")
	removed, err := c.changesRows("DELETE FROM resources WHERE (id, kind, org, environment, app) = (?, ?, ?, ?, ?)",
		id, k.name, c.org, c.environment, c.PathValue("app"))
	if err != nil {
		return nil, err
	}
	if removed {
		_, err = c.tx.Exec("DELETE FROM resources WHERE (org, environment, app) = (?, ?, ?)", c.org, c.environment, id)
		return reply(http.StatusOK, object{"id": id, "deleted": true}), err
	}
	if end := strings.IndexAny(id, ".;/"); end >= 0 {
		id = id[:end]
	}
	var exists bool
	if err := c.tx.QueryRow("SELECT count(*) FROM resources WHERE id = ? AND org = ?", id, c.org).Scan(&exists); err != nil {
		return nil, err
	}
	if exists {
		return nil, refuse(http.StatusForbidden, "That cannot be deleted by this path, or from this environment.")
	}
	return nil, refuse(http.StatusNotFound, "There is nothing with this id.")
}

type roster struct {
	Entries []object `json:"entries"`
}

func (c *call) rosterID() string { return asJSON([]string{"roster", c.org, c.environment}) }

func putRoster(c *call) (*answer, error) {
	var r roster
	if c.decode(&r) != nil || r.Entries == nil {
		return nil, refuse(http.StatusUnprocessableEntity, "The body needs entries, an array of objects.")
	}
	return reply(http.StatusOK, object{"entries": len(r.Entries)}), c.store("roster", c.rosterID(), "", string(c.body), "")
}

func getRoster(c *call) (*answer, error) {
	var document string
	err := c.tx.QueryRow(`SELECT coalesce(max(document), '{"entries":[]}') FROM resources WHERE id = ?`, c.rosterID()).Scan(&document)
	return reply(http.StatusOK, json.RawMessage(document)), err
}

// allowlist says from where an app may get tokens. An empty one allows all.
type allowlist struct {
	CIDRs []netip.Prefix `json:"cidrs"`
}

func putAllowlist(c *call) (*answer, error) {
	var list allowlist
	if c.decode(&list) != nil || list.CIDRs == nil {
		return nil, refuse(http.StatusUnprocessableEntity, `The body needs cidrs, an array such as ["192.0.2.0/24"].`)
	}
	app := c.PathValue("app")
	return reply(http.StatusOK, list), c.store("allowlist", "allowlist/"+app, app, asJSON(list), "")
}
