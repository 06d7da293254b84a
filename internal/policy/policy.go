// Package policy reads and validates the policy file and matches requests to its routes.
// A loaded Policy is immutable, with every default filled in and every name resolved.
package policy

import (
	"net/netip"
	"time"

	"github.com/semel/semel/internal/problem"
)

// Policy is a loaded policy file.
type Policy struct {
	Headers        Dialects
	Lease          time.Duration
	TrustedProxies []netip.Prefix
	CORS           *CORS            // nil when the app handles CORS itself
	ErrorFormat    problem.Envelope // nil for RFC 9457 problems
	Callers        map[string]*Caller
	Limits         map[string]*Limit
	Routes         []*Route // in file order, with the defaults merged in
	Defaults       *Route   // applies when no route matches; never nil
}

// Dialects is a set of rate header dialects.
type Dialects uint8

// The rate header dialects.
const (
	IETF10 Dialects = 1 << iota
	IETF12
	XRateLimit
)

// CORS lists the origins that browsers may call from.
type CORS struct {
	Origins []string // lower-case scheme://host[:port], or "*"
}
