package clients

import "testing"

func TestRateLimitHeaderParserReadsEachDialect(t *testing.T) {
	// The parser takes a from ietf-12, but no reset time from its w.
	for dialect, readsReset := range map[string]bool{"x-ratelimit": true, "ietf-10": true, "ietf-12": false} {
		t.Run(dialect, func(t *testing.T) {
			t.Parallel()
			a := startAPI(t, withPolicy("headers: "+dialect+"\nlimits: {all: {window: 2/hour}}\ndefaults: {caller: api, limits: all}"), answerOK)
			report := runScript[[]struct{ Status, Limit, Remaining, RetryAfter, ResetIn int }](t, "ratelimit-header-parser", "ratelimit.mjs", a.url)
			nearlyAnHour := func(seconds int) bool { return seconds > 3400 && seconds <= 3600 }
			for i, want := range [][3]int{{200, 2, 1}, {200, 2, 0}, {429, 2, 0}} {
				read := report[i]
				expect(t, "status, limit and remaining", [3]int{read.Status, read.Limit, read.Remaining}, want)
				expect(t, "the reset is an hour off", nearlyAnHour(read.ResetIn), readsReset)
				expect(t, "the wait is an hour", nearlyAnHour(read.RetryAfter), read.Status == 429)
			}
		})
	}
}
