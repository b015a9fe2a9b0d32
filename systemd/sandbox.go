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
	// Inside, if set, is an Enclosure that runs. The program shares its network and its limits, and ends with it.
	// The unit then outlasts the program, so that Look can tell how that has ended.
	Inside *Enclosure
	// NoPreallocation makes fallocate fail, so that a file in /tmp takes only the memory that is written to it.
	NoPreallocation bool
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
	var binds []bind
	for _, b := range s.Binds {
		binds = append(binds, bind{b.From, b.To, true, syscall.MS_REC})
	}
	const capDACReadSearch = 2
	ignoresFailure := s.Inside != nil
	properties := append(confinement(s.Limit),
		dbus.PropExecStart(append([]string{s.Program}, s.Args...), ignoresFailure),
		property("Environment", s.Env),
		property("RootDirectory", s.Root),
		property("MountAPIVFS", true),
		property("BindReadOnlyPaths", binds),
		property("TemporaryFileSystem", []tmpfs{{"/tmp", "size=64m"}}),
		property("RestrictAddressFamilies", nameList{true, []string{"AF_INET", "AF_INET6", "AF_NETLINK"}}),
		property("CapabilityBoundingSet", uint64(1<<capDACReadSearch)),
		property("StandardOutputFile", s.Output),
		property("StandardError", "inherit"),
	)
	if s.Inside != nil {
		properties = append(properties, s.Inside.membership()...)
	}
	if s.NoPreallocation {
		properties = append(properties,
			property("SystemCallFilter", nameList{false, []string{"fallocate"}}),
			property("SystemCallErrorNumber", int32(syscall.EOPNOTSUPP)),
		)
	}
	return startTransient(ctx, s.Name, properties, nil)
}

// Stop ends the unit, if it still runs, and waits for that.
func (s Sandbox) Stop(ctx context.Context) { stop(ctx, s.Name) }

// nameList is systemd's form for a list of what is allowed, or else of what is denied.
type nameList struct {
	Allow bool
	Names []string
}

// confinement is what every transient unit of the steward's gets.
func confinement(limit time.Duration) []dbus.Property {
	return []dbus.Property{
		dbus.PropDescription("rke2-steward rehearsal"),
		property("PrivateNetwork", true),
		property("PrivateDevices", true),
		property("ProtectKernelTunables", true),
		property("NoNewPrivileges", true),
		property("RuntimeMaxUSec", uint64(limit.Microseconds())),
		property("KillSignal", int32(syscall.SIGKILL)),
		property("OOMScoreAdjust", int32(1000)),
		property("CollectMode", "inactive-or-failed"),
	}
}

// startTransient returns once systemd has made the unit's process, or has failed to.
func startTransient(ctx context.Context, name string, properties []dbus.Property, others []dbus.PropertyCollection) error {
	return call(ctx, func(ctx context.Context, conn *dbus.Conn) error {
		done := make(chan string, 1)
		if _, err := conn.StartTransientUnitAux(ctx, name, "fail", properties, others, done); err != nil {
			return err
		}
		select {
		case <-done:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})
}

func stop(ctx context.Context, name string) {
	_ = call(ctx, func(ctx context.Context, conn *dbus.Conn) error {
		done := make(chan string, 1)
		if _, err := conn.StopUnitContext(ctx, name, "replace", done); err != nil {
			return err // it has ended, and is gone
		}
		select {
		case <-done:
		case <-ctx.Done():
		}
		return nil
	})
}
