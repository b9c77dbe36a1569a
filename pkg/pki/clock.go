package pki

import (
	"time"

	"github.com/lite/lite/pkg/status"
)

// A device without a battery boots in 1970 and jumps to today later, so
// validity starts before any clock does and is counted from no earlier than
// this code was written.
var (
	beginning   = time.Date(1969, 12, 31, 0, 0, 0, 0, time.UTC)
	earliestNow = time.Date(2026, 12, 1, 0, 0, 0, 0, time.UTC)
	noExpiry    = time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC) // RFC 5280, 4.1.2.5
)

const (
	day          = 24 * time.Hour
	leafLifetime = 10 * 365 * day
	renewWithin  = leafLifetime / 2
	// alarmWithin is how near an expiry becomes a problem.
	alarmWithin = 30 * day
)

// ClockIsUnset reports whether a time is too early to be true.
func ClockIsUnset(now time.Time) bool { return now.Before(earliestNow) }

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func renewalDue(expires, now time.Time) bool {
	return !expires.After(later(now, earliestNow).Add(renewWithin))
}

// nextExpiry is never before that of the certificate to replace, which may
// have been issued under a better clock.
func nextExpiry(previous, now time.Time) time.Time {
	return later(previous, later(now, earliestNow).Add(leafLifetime))
}

// ReportClock warns of a clock that is not set.
func ReportClock(r *status.Report) {
	if now := time.Now(); ClockIsUnset(now) {
		r.Warnf("the clock says %s, which CronJobs, tokens and timestamps go by: set it, or give the device a time server",
			now.UTC().Format(time.DateOnly))
	}
}
