// Package middleware measures a whole request through the Guard beside go-chi/httprate:
//
//	go test ./middleware -run '^$' -bench . -count 5
//
// Each has one sliding window for each API key, sets its X-RateLimit headers, and must admit every
// request. There is no network, so the middleware is all that is timed.
package middleware
