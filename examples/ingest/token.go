package main

import (
	"database/sql"
	"encoding/json"
	"errors"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

// issueToken is OAuth's client credentials grant. Its claims are those that the policy turns into attributes.
func (a *app) issueToken(c *call) (*answer, error) {
	form, err := url.ParseQuery(string(c.body))
	if err != nil || form.Get("grant_type") != "client_credentials" {
		return nil, reply(http.StatusBadRequest, object{"error": "unsupported_grant_type"})
	}
	id, secret := form.Get("client_id"), form.Get("client_secret")
	if user, password, ok := c.BasicAuth(); ok {
		id, _ = url.QueryUnescape(user)
		secret, _ = url.QueryUnescape(password)
	} else if !strings.HasPrefix(strings.ToLower(c.Header.Get("Content-Type")), "application/x-www-form-urlencoded") {
		// Semel has not looked for a client id in this body, so the client's rate limit did not apply.
		return nil, reply(http.StatusBadRequest, object{"error": "invalid_request"})
	}

	var org, environment, source string
	var listed []byte
	err = c.tx.QueryRow(`
		SELECT a.org, a.environment, a.document ->> 'source', coalesce((SELECT document FROM resources WHERE id = 'allowlist/' || a.id), '{}')
		FROM resources a JOIN resources s ON (s.org, s.environment, s.app) = (a.org, a.environment, a.id)
		WHERE a.id = ? AND s.kind IN ('secret', 'api_key') AND s.secret_hash = ?`, id, hashSecret(secret)).Scan(&org, &environment, &source, &listed)
	if errors.Is(err, sql.ErrNoRows) {
		return nil, reply(http.StatusUnauthorized, object{"error": "invalid_client"})
	}
	var allowed allowlist
	if err == nil {
		err = json.Unmarshal(listed, &allowed)
	}
	if err != nil {
		return nil, err
	}
	if !allowed.admits(c.Header.Get("X-Forwarded-For")) {
		return nil, reply(http.StatusBadRequest, object{"error": "unauthorized_client", "error_description": "This address is not on the app's allowlist."})
	}

	expires := time.Now().Add(a.tokenLifetime).Unix() + 1 // never sooner than expires_in says
	claims := jwt.MapClaims{"sub": id, "aud": "ingest", "exp": expires, "org": org, "env": environment, "src": source}
	token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString(a.jwtSecret)
	return reply(http.StatusOK, object{"access_token": token, "token_type": "Bearer", "expires_in": int(a.tokenLifetime.Seconds())}), err
}

// admits goes by the last address, which is the one that the gateway itself saw.
func (l allowlist) admits(forwardedFor string) bool {
	addr, _ := netip.ParseAddr(strings.TrimSpace(forwardedFor[strings.LastIndex(forwardedFor, ",")+1:]))
	return len(l.CIDRs) == 0 || slices.ContainsFunc(l.CIDRs, func(p netip.Prefix) bool { return p.Contains(addr) })
}
