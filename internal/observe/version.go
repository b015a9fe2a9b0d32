package observe

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/rke2"
)

// versionCache saves starting the large rke2 binary at every look.
type versionCache struct {
	binary  string
	changed time.Time
	version rke2.Version
}

// version asks the installed binary. Nothing from a tree is ever run.
func (o *Observer) version(ctx context.Context, binary string) rke2.Version {
	if o.Version.Known() || !o.Live() || !strings.HasSuffix(binary, "/rke2") {
		return o.Version
	}
	changed := o.FS.Stat(binary).Changed
	if cached := o.installed; cached.binary == binary && cached.changed.Equal(changed) && cached.version.Known() {
		return cached.version
	}
	o.installed = versionCache{binary: binary, changed: changed}
	if words := strings.Fields(askVersion(ctx, binary)); len(words) > 2 {
		o.installed.version, _ = rke2.ParseVersion(words[2])
	}
	return o.installed.version
}

// askVersion runs a program only if no other user can have written it. It runs the very file that it has
// looked at, since /usr/local/bin is not root's alone on every host.
func askVersion(ctx context.Context, binary string) string {
	program, err := os.OpenFile(binary, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return ""
	}
	defer program.Close()
	info, err := program.Stat()
	if err != nil {
		return ""
	}
	stat := info.Sys().(*syscall.Stat_t)
	if !isOwnProgram(int(stat.Uid), int(stat.Gid), info.Mode()) {
		return ""
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	const firstExtraFile = "/proc/self/fd/3"
	command := exec.CommandContext(ctx, firstExtraFile, "--version")
	command.Args[0] = binary
	command.ExtraFiles = []*os.File{program}
	output, _ := command.Output() // A program that fails names no release.
	return string(output)
}

func isOwnProgram(uid, gid int, mode os.FileMode) bool {
	othersMayWrite := mode&0o002 != 0 || mode&0o020 != 0 && gid != 0
	return uid == 0 && !othersMayWrite
}

// HasForeignBinary reports whether someone other than root can change RKE2's program, which a restart runs as root.
func (n *Node) HasForeignBinary() bool {
	if !n.Live || n.Unit.Binary == "" {
		return false
	}
	file := n.FS.Stat(n.Unit.Binary)
	return file.Err == nil && !isOwnProgram(file.UID, file.GID, file.Mode)
}
