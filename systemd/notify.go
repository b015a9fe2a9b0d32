package systemd

import (
	"context"
	"strings"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
)

// Outside systemd there is nobody to tell, and a lost notice changes nothing for us.
func notify(notice string) { _, _ = daemon.SdNotify(false, notice) }

// Ready tells systemd that the daemon is up.
func Ready() { notify(daemon.SdNotifyReady) }

// Status sets the line that `systemctl status` shows.
func Status(line string) { notify("STATUS=" + strings.ReplaceAll(line, "\n", " ")) }

// Watchdog keeps systemd's watchdog quiet for as long as alive says so, until ctx ends.
func Watchdog(ctx context.Context, alive func() bool) {
	interval, err := daemon.SdWatchdogEnabled(false)
	if err != nil || interval == 0 {
		return
	}
	ticks := time.Tick(interval / 3)
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			if alive() {
				notify(daemon.SdNotifyWatchdog)
			}
		}
	}
}
