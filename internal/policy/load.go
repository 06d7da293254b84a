package policy

import (
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"
)

var (
	policyFields = []string{"version", "headers", "lease", "trusted_proxies", "cors", "error_format", "callers", "limits", "defaults", "routes"}
	corsFields   = []string{"origins"}
	dialects     = map[string]Dialects{"ietf-10": IETF10, "ietf-12": IETF12, "x-ratelimit": XRateLimit}
)

const defaultPolicy = `
callers:
  api: {header: [Authorization, X-API-Key]}
limits:
  requests: {window: 300/60s}
  address: {window: 3000/60s, per: ip}
defaults:
  caller: api
  limits: [requests, address]
  idempotency: {}
`

// Default returns the policy of a gateway that was given none.
func Default() *Policy {
	p, err := Parse("default policy", []byte(defaultPolicy), "")
	if err != nil {
		panic(err)
	}
	return p
}

// Load reads a policy file and the files that it names. If the file can be read, an error is Mistakes.
func Load(path string) (*Policy, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the policy: %w", err)
	}
	return Parse(path, text, filepath.Dir(path))
}

// Parse reads a policy's text. Mistakes call it name, and the files that it names are relative to dir.
func Parse(name string, text []byte, dir string) (*Policy, error) {
	l := &loader{
		dir:    dir,
		policy: &Policy{Callers: map[string]*Caller{}, Limits: map[string]*Limit{}},
		unused: map[any]value{},
		faulty: map[*Limit]bool{},
	}
	l.read(readDocument(name, text, &l.findings))
	if len(l.mistakes) > 0 {
		return nil, l.mistakes.tidy(name)
	}
	l.policy.routes = indexRoutes(l.policy.Routes)
	l.policy.Warnings, l.policy.goOnly = l.warnings.tidy(name), l.goOnly.tidy(name)
	return l.policy, nil
}

// loader is the state of one Parse.
type loader struct {
	findings
	dir    string
	policy *Policy
	unused map[any]value   // the callers and limits that no route has named yet, and where each is defined
	faulty map[*Limit]bool // limits with a mistake of their own, which routes are not checked against
}

func (l *loader) read(root value) {
	if root.is(nullNode) {
		// A file caught halfway through being rewritten must not lift every limit on a reload.
		root.fail(`the policy is empty; write "version: 1" for one that enforces nothing`)
		return
	}
	f, p := root.fields(policyFields), l.policy
	if version, ok := f["version"].text(); ok && version != "1" {
		f["version"].fail("this Semel reads version 1, not %s; write 1, or upgrade Semel", f["version"].shown())
	}
	p.Headers = readDialects(f["headers"])
	p.Lease = f["lease"].duration(10*time.Second, 100*time.Millisecond, day)
	p.TrustedProxies = readNetworks(f["trusted_proxies"])
	p.CORS = readCORS(f["cors"])
	p.ErrorFormat = readEnvelope(f["error_format"])
	for _, v := range f["callers"].members() {
		p.Callers[v.name] = l.readCaller(v)
		l.unused[p.Callers[v.name]] = v
	}
	for _, v := range f["limits"].members() {
		before := len(l.mistakes)
		limit := l.readLimit(v)
		p.Limits[v.name], l.unused[limit] = limit, v
		l.faulty[limit] = len(l.mistakes) > before || limit.Rule == Rule{} && limit.Kind != Count
	}
	l.readRoutes(f["defaults"], f["routes"])
	for _, definition := range l.unused {
		definition.warn("no route uses it; name it in defaults or in a route")
	}
}

// readFile reads the file that a value names.
func (l *loader) readFile(v value) (path string, text []byte, ok bool) {
	if path, ok = v.text(); !ok {
		return "", nil, false
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(l.dir, path)
	}
	text, err := os.ReadFile(path)
	if failure, isPathError := errors.AsType[*fs.PathError](err); isPathError {
		v.fail("cannot read %s (%v); name a readable file, relative to the policy", v.shown(), failure.Err)
	}
	return path, text, err == nil
}

func readDialects(v value) Dialects {
	if !v.present() {
		return IETF10
	}
	var set Dialects
	for _, item := range v.oneOrMore() {
		set |= dialects[choice(item, "", sortedNames(dialects)...)]
	}
	if set&IETF10 != 0 && set&IETF12 != 0 {
		v.fail("ietf-10 and ietf-12 give the RateLimit header different meanings; keep one of them")
	}
	return set
}

func readNetworks(v value) []netip.Prefix {
	var networks []netip.Prefix
	for _, item := range v.anyNumber() {
		if network, ok := parsed(item, parseNetwork); ok {
			networks = append(networks, network)
		}
	}
	return networks
}

func readCORS(v value) *CORS {
	f, ok := v.section(corsFields, "{origins: [https://app.example.com]}")
	if !ok {
		return nil
	}
	if !f["origins"].present() {
		v.fail("needs origins, such as [https://app.example.com]")
	}
	cors := &CORS{}
	for _, item := range f["origins"].oneOrMore() {
		if origin, ok := parsed(item, parseOrigin); ok {
			cors.Origins = append(cors.Origins, origin)
		}
	}
	return cors
}

// parseOrigin returns an origin as browsers send it.
func parseOrigin(text string) (string, error) {
	if text == "*" {
		return text, nil
	}
	text = strings.TrimSuffix(strings.ToLower(text), "/")
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || text != u.Scheme+"://"+u.Host || strings.Contains(text, "*") || !isASCII(text) {
		return "", errors.New(`is not an origin; write scheme://host[:port] in ASCII, without a path, or "*" alone`)
	}
	if u.Scheme == "https" && u.Port() == "443" || u.Scheme == "http" && u.Port() == "80" {
		return strings.TrimSuffix(text, ":"+u.Port()), nil
	}
	return text, nil
}
