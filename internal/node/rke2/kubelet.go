package rke2

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
)

// What RKE2 itself writes in the folder of the kubelet's drop-ins: its defaults, and its copies of the operator's config and config-dir.
const (
	kubeletDefaults   = "00-rke2-defaults.conf"
	kubeletConfigCopy = "10-cli-config.conf"
	kubeletFolderCopy = "20-cli-config-dir"
)

// klogFlags are those that RKE2 takes out of kubelet-arg.
var klogFlags = strings.Fields(`add-dir-header alsologtostderr alsologtostderrthreshold legacy-stderr-threshold-behavior log-backtrace-at
	log-dir log-file log-file-max-size logtostderr one-output skip-headers skip-log-headers stderrthreshold`)

// KubeletSetup is what RKE2 makes of kubelet-arg.
type KubeletSetup struct {
	// Flags are the items that reach the kubelet.
	Flags Flags
	// Config and ConfigDir are the items that name the operator's config file, and a folder of drop-ins.
	Config, ConfigDir Flag
	// Swallowed are the items that are lost.
	Swallowed []Swallowed

	node *Snapshot
}

// Swallowed is an item that RKE2 takes for the value of the one before it, which has no =.
type Swallowed struct{ Item, By Flag }

// KubeletDropInDir is the folder of the kubelet's drop-ins.
func (c Config) KubeletDropInDir() string { return c.DataPath("agent/etc/kubelet.conf.d") }

// Kubelet works out what the kubelet is given.
func (s *Snapshot) Kubelet() KubeletSetup {
	items := s.Config.Flags(KeyKubeletArg)
	if s.Version.Has(TakesKubeletLogFlags) {
		items = slices.DeleteFunc(items, func(item Flag) bool { return slices.Contains(klogFlags, item.Name) })
	}
	setup := KubeletSetup{node: s}
	if !s.Version.Has(UsesKubeletDropIns) {
		setup.Flags, setup.Config, setup.ConfigDir = items, items.Last("config"), items.Last("config-dir")
		return setup
	}
	for i := 0; i < len(items); i++ {
		item := items[i]
		namesConfig := item.Spelling() == "config" || item.Spelling() == "config-dir"
		if takesNext := item.Bare && i+1 < len(items); takesNext && namesConfig {
			i++
			item.Value = items[i].Spelling()
		} else if takesNext {
			i++
			setup.Swallowed = append(setup.Swallowed, Swallowed{Item: items[i], By: item})
		}
		switch item.Spelling() {
		case "config":
			setup.Config = item
		case "config-dir":
			setup.ConfigDir = item
		default:
			setup.Flags = append(setup.Flags, item)
		}
	}
	return setup
}

// KubeletFile is a file in which the kubelet looks for config.
type KubeletFile struct {
	Path string
	// Name is its path below the folder of drop-ins, once RKE2 has made its copies. The kubelet reads them in that order.
	Name string
	// IsGenerated is set for RKE2's defaults.
	IsGenerated bool
	// Copy is where RKE2 copies the file at each start, if it does. It never deletes a copy.
	Copy string
	// IsLeftover is set for such a copy whose original is no longer there, or no longer named. The kubelet still reads it.
	IsLeftover bool
}

// IsRead is false for a drop-in that the kubelet skips for its name.
func (f KubeletFile) IsRead() bool { return strings.HasSuffix(f.Name, ".conf") }

// Files lists the kubelet's config files as RKE2's next start would find them, the weakest first.
func (k KubeletSetup) Files() []KubeletFile {
	dropInDir, usesDropIns := k.node.Config.KubeletDropInDir(), k.node.Version.Has(UsesKubeletDropIns)
	isCopied := func(item Flag) bool {
		isInPlace := usesDropIns && hostfs.Within(item.Value, dropInDir)
		return filepath.IsAbs(item.Value) && !isInPlace
	}
	var files []KubeletFile
	if isCopied(k.Config) {
		files = append(files, KubeletFile{Path: k.Config.Value, Name: kubeletConfigCopy})
	}
	if isCopied(k.ConfigDir) {
		files = append(files, k.filesBelow(k.ConfigDir.Value, kubeletFolderCopy)...)
	}
	if !usesDropIns {
		return files
	}
	isRewritten := map[string]bool{}
	for i, original := range files {
		files[i].Copy = filepath.Join(dropInDir, original.Name)
		isRewritten[files[i].Copy] = true
	}
	for _, file := range k.filesBelow(dropInDir, "") {
		isCopy := file.Name == kubeletConfigCopy || hostfs.Within(file.Name, kubeletFolderCopy)
		isNamed := file.Path == k.Config.Value || filepath.Dir(file.Path) == filepath.Clean(k.ConfigDir.Value)
		file.IsGenerated = file.Name == kubeletDefaults
		file.IsLeftover = isCopy && !isNamed
		if !isRewritten[file.Path] {
			files = append(files, file)
		}
	}
	slices.SortFunc(files, func(a, b KubeletFile) int { return strings.Compare(a.Name, b.Name) })
	return files
}

// CopiesBeyond lists the copies that RKE2 makes for this setup, and not for another.
func (k KubeletSetup) CopiesBeyond(other KubeletSetup) []string {
	var copies []string
	others := other.Files()
	for _, file := range k.Files() {
		isShared := slices.ContainsFunc(others, func(other KubeletFile) bool { return other.Copy == file.Copy })
		if file.Copy != "" && !isShared {
			copies = append(copies, file.Copy)
		}
	}
	return copies
}

func (k KubeletSetup) filesBelow(dir, name string) []KubeletFile {
	var files []KubeletFile
	entries, _ := k.node.Files.List(dir)
	for _, entry := range entries {
		file := KubeletFile{Path: filepath.Join(dir, entry.Name), Name: filepath.Join(name, entry.Name)}
		if entry.Dir {
			files = append(files, k.filesBelow(file.Path, file.Name)...)
		} else {
			files = append(files, file)
		}
	}
	return files
}
