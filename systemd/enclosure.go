package systemd

import (
	"context"
	"strings"
	"time"

	"github.com/coreos/go-systemd/v22/dbus"
)

// Enclosure is a private network that several Sandboxes share, with one limit on their memory and a low weight.
// It lasts as long as its own program, which also runs in that network, and may use Unix sockets.
type Enclosure struct {
	Name    string // of the unit
	Program string
	Args    []string
	// Dir is a folder below /run. systemd makes it, and deletes it with all that is in it when the enclosure ends.
	Dir       string
	MemoryMax uint64 // in bytes
	Limit     time.Duration
}

// slice has no dash, and so is at the top. A weight counts only among siblings, and the pods' cgroup is at the top.
func (e Enclosure) slice() string {
	return strings.ReplaceAll(strings.TrimSuffix(e.Name, ".service"), "-", "_") + ".slice"
}

// Start starts the unit. systemd ends it at its Limit, whatever becomes of the caller.
func (e Enclosure) Start(ctx context.Context) error {
	const fifthOfUsualWeight = 20
	const ignoresFailure = true // To be killed is how it usually ends.
	slice := dbus.PropertyCollection{Name: e.slice(), Properties: []dbus.Property{
		dbus.PropDescription("rke2-steward rehearsal"),
		property("MemoryMax", e.MemoryMax),
		property("CPUWeight", uint64(fifthOfUsualWeight)),
		property("StopWhenUnneeded", true),
	}}
	properties := append(confinement(e.Limit),
		dbus.PropExecStart(append([]string{e.Program}, e.Args...), ignoresFailure),
		dbus.PropSlice(e.slice()),
		property("RuntimeDirectory", []string{strings.TrimPrefix(e.Dir, "/run/")}),
		property("RuntimeDirectoryMode", uint32(0o700)),
		property("ProtectSystem", "strict"),
		property("CapabilityBoundingSet", uint64(0)),
	)
	return startTransient(ctx, e.Name, properties, []dbus.PropertyCollection{slice})
}

// Stop ends the enclosure and all that runs in it, and waits for that.
func (e Enclosure) Stop(ctx context.Context) { stop(ctx, e.slice()) }

// membership puts another unit inside. It cannot start once the enclosure has ended, since a transient unit is gone by then.
func (e Enclosure) membership() []dbus.Property {
	return []dbus.Property{
		dbus.PropRemainAfterExit(true),
		dbus.PropSlice(e.slice()),
		dbus.PropBindsTo(e.Name),
		dbus.PropAfter(e.Name),
		property("JoinsNamespaceOf", []string{e.Name}),
	}
}
