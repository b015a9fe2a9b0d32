// Package systemd is the steward's side of systemd: a client for RKE2's unit
// and for transient ones, readiness and watchdog notices, and its own unit file.
package systemd

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"github.com/coreos/go-systemd/v22/dbus"
	godbus "github.com/godbus/dbus/v5"
)

// callTimeout bounds one call. No call waits for a job to finish.
const callTimeout = 15 * time.Second

// Unit is the state of a service.
type Unit struct {
	State      string // active, activating, deactivating, inactive or failed
	Job        string // the type of the queued job, if there is one
	Invocation string // new at every start
	Started    time.Time
	Restarts   int // by systemd, since someone last started it
	PID        int
	// HasExited says that its last process has ended by itself, and not by a signal.
	HasExited bool
	// GaveUp says that it is down since it kept failing, and not since someone stopped it.
	GaveUp bool
}

// Stopped reports whether the service is down, or going down, with nothing due to start it.
func (u Unit) Stopped() bool {
	return u.Job == "stop" || u.Job == "" && (u.State == "inactive" || u.State == "failed")
}

// Running reports whether the service is up, and nothing is being done to it.
func (u Unit) Running() bool { return u.State == "active" && u.Job == "" }

// call connects anew each time, so that a restart of D-Bus leaves nothing broken.
func call(ctx context.Context, do func(context.Context, *dbus.Conn) error) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	conn, err := dbus.NewSystemConnectionContext(ctx)
	if err != nil {
		return fmt.Errorf("cannot reach systemd over D-Bus: %w", err)
	}
	defer conn.Close()
	return do(ctx, conn)
}

// Look returns the state of a service. One that does not exist is inactive.
func Look(ctx context.Context, name string) (Unit, error) {
	var unit Unit
	err := call(ctx, func(ctx context.Context, conn *dbus.Conn) error {
		listed, err := conn.ListUnitsByNamesContext(ctx, []string{name})
		if err != nil {
			return err
		}
		properties, err := conn.GetAllPropertiesContext(ctx, name)
		if err != nil {
			return err
		}
		for _, status := range listed {
			unit.Job = status.JobType
		}
		unit.State, _ = properties["ActiveState"].(string)
		invocation, _ := properties["InvocationID"].([]byte)
		restarts, _ := properties["NRestarts"].(uint32)
		pid, _ := properties["MainPID"].(uint32)
		unit.Invocation, unit.Restarts, unit.PID = fmt.Sprintf("%x", invocation), int(restarts), int(pid)
		if started, _ := properties["ExecMainStartTimestamp"].(uint64); started > 0 {
			unit.Started = time.UnixMicro(int64(started))
		}
		// The two calls are not one moment: a restart may have begun, and reached "inactive", between them.
		if job, _ := properties["Job"].([]any); unit.Job == "" && len(job) > 0 && job[0] != uint32(0) {
			unit.Job = "restart"
		}
		const exitedByItself = int32(1) // CLD_EXITED
		unit.HasExited = properties["ExecMainCode"] == exitedByItself
		unit.GaveUp = gaveUp(unit, properties)
		return nil
	})
	return unit, err
}

// gaveUp tells why a unit has failed. One that exits with an error as someone stops it is "failed" too.
func gaveUp(unit Unit, properties map[string]any) bool {
	if unit.State != "failed" || unit.Job != "" {
		return false
	}
	restart, _ := properties["Restart"].(string)
	began, _ := properties["InactiveExitTimestampMonotonic"].(uint64)
	exited, _ := properties["ExecMainExitTimestampMonotonic"].(uint64)
	cameUp, _ := properties["ActiveEnterTimestampMonotonic"].(uint64)
	// At its start limit a unit may keep the result of its last exit. But it has begun to wait for another start since that exit.
	hitStartLimit := properties["Result"] == "start-limit-hit" || exited <= began
	neverTriedAgain := restart == "no" && cameUp < began
	return hitStartLimit || neverTriedAgain
}

// Restart queues a restart and returns at once. It replaces a start that hangs, and is not held back by the unit's start limit.
func Restart(ctx context.Context, name string) error {
	return call(ctx, func(ctx context.Context, conn *dbus.Conn) error {
		_ = conn.ResetFailedUnitContext(ctx, name) // refused for a unit that is not loaded, which has no count to reset
		_, err := conn.RestartUnitContext(ctx, name, "replace", nil)
		return err
	})
}

// LastWords returns the last lines that a service's own processes logged, or none if the journal cannot be read.
func LastWords(ctx context.Context, name string) []string {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	output, _ := exec.CommandContext(ctx, "journalctl", "--quiet", "--no-pager", "--output=cat", "--lines=20", "_SYSTEMD_UNIT="+name).Output()
	return strings.FieldsFunc(string(output), func(r rune) bool { return r == '\n' })
}

func property[T any](name string, value T) dbus.Property {
	return dbus.Property{Name: name, Value: godbus.MakeVariant(value)}
}
