// Package clock is the steward's view of time, which a test can replace.
package clock

import (
	"context"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Clock tells the time, and waits.
type Clock interface {
	// Now is the time of day. Someone may set it forward or back at any moment.
	Now() time.Time
	// Uptime only ever grows, at an even pace. It is the same in all processes, and begins anew at each boot.
	Uptime() time.Duration
	// Boot is different after each boot.
	Boot() string
	// Sleep waits for a time, or until ctx ends.
	Sleep(ctx context.Context, duration time.Duration)
}

// System is this machine's Clock.
type System struct{}

// Now implements Clock.
func (System) Now() time.Time { return time.Now() }

// Uptime implements Clock.
func (System) Uptime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // every Linux has this clock
	return time.Duration(now.Nano())
}

// Boot implements Clock.
func (System) Boot() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id))
}

// Sleep implements Clock.
func (System) Sleep(ctx context.Context, duration time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
}

// Date is the day of a moment, as people are shown it.
func Date(moment time.Time) string { return moment.Local().Format(time.DateOnly) }
