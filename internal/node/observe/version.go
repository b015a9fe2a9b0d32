package observe

import (
	"context"
	"os/exec"
	"strings"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

// versionCache saves starting the large rke2 binary at every look.
type versionCache struct {
	binary  string
	changed time.Time
	version rke2.Version
}

// version asks the installed binary. Nothing from a tree is ever run, nor a binary that someone other than root can change.
func (o *Observer) version(ctx context.Context, binary string) rke2.Version {
	if o.Version.Known() || !o.Live() || !strings.HasSuffix(binary, "/rke2") {
		return o.Version
	}
	changed := o.FS.Stat(binary).Changed
	if cached := o.installed; cached.binary == binary && cached.changed.Equal(changed) && cached.version.Known() {
		return cached.version
	}
	if writableByOthers(o.FS.Stat, binary) != "" {
		return rke2.Version{}
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	o.installed = versionCache{binary: binary, changed: changed}
	output, _ := exec.CommandContext(ctx, binary, "--version").Output()
	if words := strings.Fields(string(output)); len(words) > 2 {
		o.installed.version, _ = rke2.ParseVersion(words[2])
	}
	return o.installed.version
}
