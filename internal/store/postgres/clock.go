package postgres

import (
	"sync/atomic"
	"time"
)

// serverMicros is the column from which a clock learns.
const serverMicros = `(date_part('epoch', clock_timestamp()) * 1e6)::bigint`

// clock tells the server's time from this process's monotonic clock, so the local date never matters.
type clock struct {
	start  time.Time
	origin atomic.Int64 // the server's time at start, in microseconds
}

func (c *clock) now() time.Time {
	return time.UnixMicro(c.origin.Load() + time.Since(c.start).Microseconds())
}

// observe takes in a time that the server read at some moment since sent. The estimate moves only as
// far as that proves it wrong, so a slow reply does not spoil what a quick one showed.
func (c *clock) observe(sent time.Time, micros int64) {
	least, most := micros-time.Since(c.start).Microseconds(), micros-sent.Sub(c.start).Microseconds()
	for {
		origin := c.origin.Load()
		if better := min(max(origin, least), most); better == origin || c.origin.CompareAndSwap(origin, better) {
			return
		}
	}
}
