package systemd

import (
	"context"
	"syscall"
	"time"

	"github.com/coreos/go-systemd/v22/dbus"
)

// Sandbox is a program in a transient unit that has no network, no Unix sockets, no
// capabilities but to read, and no files but its binds, which are read-only, and an empty /tmp.
type Sandbox struct {
	Name    string // of the unit
	Program string // a path below Root, or below /proc
	Args    []string
	Env     []string
	Root    string // a folder that is empty, or holds only the Program
	Binds   []Bind
	Output  string // the file that gets all that the program prints
	Limit   time.Duration
}

// Bind shows a file or folder inside a Sandbox. One that does not exist is left out.
type Bind struct{ From, To string }

// Start starts the unit. systemd ends it at its Limit, whatever becomes of the caller.
func (s Sandbox) Start(ctx context.Context) error {
	type bind struct {
		From, To      string
		IgnoreMissing bool
		Flags         uint64
	}
	type tmpfs struct{ Path, Options string }
	type families struct {
		Allow bool
		Names []string
	}
	var binds []bind
	for _, b := range s.Binds {
		binds = append(binds, bind{b.From, b.To, true, syscall.MS_REC})
	}
	const capDACReadSearch = 2
	properties := []dbus.Property{
		dbus.PropDescription("rke2-steward rehearsal"),
		dbus.PropExecStart(append([]string{s.Program}, s.Args...), false),
		property("Environment", s.Env),
		property("RootDirectory", s.Root),
		property("MountAPIVFS", true),
		property("BindReadOnlyPaths", binds),
		property("TemporaryFileSystem", []tmpfs{{"/tmp", "size=64m"}}),
		property("PrivateNetwork", true),
		property("PrivateDevices", true),
		property("ProtectKernelTunables", true),
		property("RestrictAddressFamilies", families{true, []string{"AF_INET", "AF_INET6", "AF_NETLINK"}}),
		property("CapabilityBoundingSet", uint64(1<<capDACReadSearch)),
		property("NoNewPrivileges", true),
		property("StandardOutputFile", s.Output),
		property("StandardError", "inherit"),
		property("RuntimeMaxUSec", uint64(s.Limit.Microseconds())),
		property("KillSignal", int32(syscall.SIGKILL)),
		property("OOMScoreAdjust", int32(1000)),
		property("CollectMode", "inactive-or-failed"),
	}
	return call(ctx, func(ctx context.Context, conn *dbus.Conn) error {
		_, err := conn.StartTransientUnitContext(ctx, s.Name, "fail", properties, nil)
		return err
	})
}

// Stop ends the unit, if it still runs, and waits for that.
func (s Sandbox) Stop(ctx context.Context) {
	_ = call(ctx, func(ctx context.Context, conn *dbus.Conn) error {
		done := make(chan string, 1)
		if _, err := conn.StopUnitContext(ctx, s.Name, "replace", done); err != nil {
			return err // it has ended, and is gone
		}
		select {
		case <-done:
		case <-ctx.Done():
		}
		return nil
	})
}
