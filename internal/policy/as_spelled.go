package policy

import (
	"net/http"
	"slices"
	"strings"
)

// IsSpelled reports whether a request is one of the route's patterns letter for letter,
// so that an app's 404 is about the resource and not about the spelling.
func (r *Route) IsSpelled(request *http.Request) bool {
	path := sentPath(request.URL)
	return !strings.Contains(path, ";") &&
		slices.ContainsFunc(r.patterns, func(p *pattern) bool { return p.allows(request.Method) && p.isSpelled(path) })
}
