package check

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/format/audit"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

// outputFlags are the other flags that name a path which the API server writes or replaces.
var outputFlags = []string{"log-file", "log-dir", "cert-dir", "debug-socket-path"}

// reservedDirs are folders whose owners read, run or delete whatever appears there.
var reservedDirs = []string{
	"/bin", "/boot", "/dev", "/etc", "/home", "/lib", "/lib64", "/proc", "/root", "/run", "/sbin", "/sys", "/tmp", "/usr",
	"/opt/bin", "/opt/cni", "/opt/rke2", "/var/mail", "/var/run", "/var/spool", "/var/tmp",
	"/var/lib/kubelet", "/var/lib/rancher", "/var/lib/rke2-steward",
	"/var/log/containers", "/var/log/journal", "/var/log/pods",
}

// outputs finds a file of someone else's that the API server, which runs as root, would write to.
func (c *checker) outputs() {
	c.auditLogOwner(c.server.Flags.Last(audit.FlagPath))
	for _, name := range outputFlags {
		flag := c.server.Flags.Last(name)
		if _, isOnNode := c.server.Sees(filepath.Join("/", flag.Value)); isOnNode && c.config.Ours(flag.Place) {
			found := finding.FileOfAnother.At(flag.Place, "%s is %s, which the API server shares with the node", name, flag.Value)
			c.addUnlessRunning(flag, found.So("It would write over what is there.").Do("take it out of the policy"))
		}
	}
}

// addUnlessRunning adds only a warning for a flag that the API server has already, so that a policy which is live stays live.
func (c *checker) addUnlessRunning(flag rke2.Flag, found finding.Finding) {
	if c.Node.Manifest.Flags.Last(flag.Name).Value == flag.Value && c.Node.Manifest.Revision() != "" {
		found = found.As(finding.Warning)
	}
	c.found.Add(found)
}

func (c *checker) auditLogOwner(flag rke2.Flag) {
	if flag.Value == "" || flag.Value == audit.StandardOutput {
		return
	}
	// The API server's working folder is /.
	path, _ := c.server.Sees(filepath.Join("/", flag.Value))
	operators := c.Node.APIServer(c.Node.Base).Flags.Last(audit.FlagPath)
	isOfPolicy := c.config.Ours(flag.Place) && flag.Value != operators.Value
	cause := c.foreignContent(path)
	if isOfPolicy && cause == "" {
		cause = c.foreignPlace(path)
	}
	if cause == "" {
		return
	}
	found := finding.FileOfAnother.At(flag.Place, "%s is %s, %s", flag.Name, flag.Value, cause).
		So("The API server appends to its log as root, renames it when it is full, and later deletes it.").
		Do("name a file in a folder of its own, such as /var/log/kube-audit/audit.log")
	// The operator's own setting is only the policy's doing if the policy begins to log there.
	isOnlyOperators := !isOfPolicy && (!c.config.Ours(flag.Place) || c.Node.APIServer(c.Node.Base).Flags.AuditLogFile() != "")
	if isOnlyOperators {
		found = found.As(finding.Warning)
	}
	c.addUnlessRunning(flag, found)
}

// isKnownLog reports whether a path is where RKE2 puts the audit log, or where the API server that runs writes it.
func (c *checker) isKnownLog(path string) bool {
	return path == c.config.DefaultAuditLog() || path == c.Node.Manifest.Flags.AuditLogFile()
}

// foreignContent says why a file, or one that its rotation would delete, is no audit log. It is "" if none is in the way.
func (c *checker) foreignContent(path string) string {
	if c.isKnownLog(path) {
		return "" // A full disk or another program's rotation may have cut its first line.
	}
	if c.isOtherFile(path) {
		return "which exists, and is not an audit log of Kubernetes"
	}
	entries, _ := c.Node.Files.List(filepath.Dir(path))
	for _, entry := range entries {
		isPlainRotation := audit.IsRotationOf(path, entry.Name) && !strings.HasSuffix(entry.Name, ".gz")
		if isPlainRotation && c.isOtherFile(filepath.Join(filepath.Dir(path), entry.Name)) {
			return fmt.Sprintf("whose rotation would delete %s, which is not an audit log of Kubernetes", entry.Name)
		}
	}
	return ""
}

func (c *checker) isOtherFile(path string) bool {
	file := c.Node.Files.Stat(path)
	return file.Err == nil && file.Mode.IsRegular() && file.Size > 0 && !c.hasEvents(path)
}

func (c *checker) hasEvents(path string) bool {
	const enough = 256
	return audit.BeginsWithEvent(c.Node.Files.Head(path, enough))
}

// foreignPlace says why a log may not begin at a path, or is "". A file that is missing or empty does not show whose it is.
func (c *checker) foreignPlace(path string) string {
	file := c.Node.Files.Stat(path)
	switch {
	case path == c.config.DefaultAuditLog() || file.Mode.IsDir():
		return "" // auditLog reports a folder.
	case file.Symlink:
		return "which is a link to " + file.Link
	case strings.HasPrefix(file.Target, "/var/log/audit/audit.log"):
		return "which is auditd's"
	case c.hasEvents(path):
		return ""
	}
	for _, name := range []string{path, file.Target} {
		if owner := c.reservedDirOf(name); owner != "" {
			return "and no log belongs in " + owner
		}
	}
	switch {
	case file.Err == nil && !file.Mode.IsRegular():
		return "which is not a regular file"
	case c.isKnownLog(path):
		return ""
	case c.sharesFolder(path) && file.Err == nil:
		return "which exists, in a folder that others use too"
	case c.sharesFolder(path) && !strings.Contains(filepath.Base(path), "audit"):
		return `in a folder that others use too, and its name lacks the word "audit"`
	case strings.Contains(path, "audit"):
		return ""
	case file.Err == nil:
		return `which exists, and whose path lacks the word "audit"`
	case filepath.Ext(path) != ".log":
		return "which is not named like a log"
	}
	return ""
}

func (c *checker) reservedDirOf(path string) string {
	logs := c.Node.Files.Stat(filepath.Dir(c.config.DefaultAuditLog()))
	if hostfs.Within(path, logs.Path) || hostfs.Within(path, logs.Target) {
		return ""
	}
	data := c.Node.Files.Stat(c.config.DataPath(""))
	for _, dir := range slices.Concat([]string{data.Path, data.Target}, reservedDirs) {
		if hostfs.Within(path, dir) {
			return dir
		}
	}
	return ""
}

// sharesFolder reports whether a log's folder has other files, or is one that does on every node.
func (c *checker) sharesFolder(path string) bool {
	dir := filepath.Dir(path)
	entries, _ := c.Node.Files.List(dir)
	isOthers := func(entry hostfs.Entry) bool {
		return entry.Name != filepath.Base(path) && entry.Name != "lost+found" && !audit.IsRotationOf(path, entry.Name)
	}
	isAlwaysShared := slices.Contains([]string{"/", "/opt", "/var", "/var/lib", "/var/log"}, dir)
	return isAlwaysShared || slices.ContainsFunc(entries, isOthers)
}
