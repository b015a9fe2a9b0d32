package change

import (
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy"
)

// Watched lists the files and folders whose change is a reason for another pass, as this machine names them.
func (e *Engine) Watched() []string {
	paths := []string{rke2.ConfigDir, policy.Path, store.Dir}
	for _, unit := range []string{rke2.ServerUnit, rke2.AgentUnit} {
		// systemd renews this link at each start, which spares us every signal about every unit.
		paths = append(paths, "/run/systemd/units/invocation:"+unit, "/etc/systemd/system/"+unit+".d")
	}
	paths = append(paths, e.inputs...)
	for i, path := range paths {
		paths[i] = e.Observer.FS.Outside(path)
	}
	return paths
}

// inputsOf lists the files that have been read to assess a node, and those that would count if they were there.
func inputsOf(node *observe.Node) []string {
	paths := append(node.InputFiles(), node.Base.DropInDir(), node.Base.ManifestDir())
	paths = append(paths, node.Base.FoundPlaces()...)
	for _, file := range node.Files.Files() {
		if strings.HasPrefix(file.Path, "/") && !strings.HasPrefix(file.Path, "/proc/") {
			paths = append(paths, file.Path)
		}
	}
	if strings.HasSuffix(node.Unit.Binary, "/rke2") {
		paths = append(paths, node.Unit.Binary)
	}
	return paths
}
