package check

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/format/audit"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

// audit finds auditing that is set up and records nothing, or the wrong things.
func (c *checker) audit() {
	flag, flags := c.server.Flags.Last(audit.FlagPolicyFile), c.server.Flags
	sink := cmp.Or(flags.Last(audit.FlagPath), flags.Last(audit.FlagWebhook))
	silent := func(place finding.Place, fix, format string, args ...any) {
		c.found.Add(finding.AuditLogsNothing.At(place, format, args...).So(audit.RecordsNothing).Do("%s", fix))
	}
	if flag.Value == "" {
		if sink.Value != "" {
			silent(sink.Place, "set audit-policy-file", "%s is set, and there is no audit policy", sink.Name)
		}
		return
	}
	if sink.Value == "" {
		fix := "use RKE2's own audit-policy-file key, which sets up the log"
		if c.Node.Version.Has(rke2.OmitsAuditLogPath) {
			fix = "add audit-log-path to " + rke2.KeyAPIServerArg + "; this release of RKE2 passes none"
		}
		silent(flag.Place, fix, "there is an audit policy, and no audit-log-path")
	}
	c.auditLog(flags.Last(audit.FlagPath))
	file := c.server.Read(flag.Value)
	if file.Missing() && c.server.Creates(flag.Value) {
		c.found.Add(finding.AuditLogsNothing.At(flag.Place, "%s does not exist, so RKE2 creates it with one rule, at level None", flag.Value).
			ForLackOf(flag.Value).So(audit.RecordsNothing).Do("put a policy there, or correct the path"))
	}
	if doc, isRendered := c.Parts.Document(audit.Kind); isRendered {
		c.auditPolicy(doc)
	} else if file.Err == nil {
		c.auditFile(yamldoc.Parse(file.Path, file.Data))
	}
}

func (c *checker) auditFile(doc yamldoc.Document, problems finding.List) {
	if problems != nil {
		c.found.Add(problems...)
		return
	}
	if doc.More != nil {
		c.found.Add(finding.ExtraDocument.At(doc.More.Place, "the first YAML document ends above this line").As(finding.Warning).
			So("The API server reads only the first, so these rules do nothing.").Do("%s", doc.More.Fix("remove the --- line, and merge the two")))
	}
	c.auditPolicy(doc.Node)
}

func (c *checker) auditPolicy(doc yamldoc.Node) {
	faults := audit.Faults(doc, c.Node.Version.Minor)
	c.found.Add(faults...)
	if faults.HasErrors() {
		return
	}
	c.found.Add(audit.SilentFaults(doc)...)
	mode := c.server.Flags.Last(audit.FlagMode)
	if mode.Value != audit.Strict {
		return
	}
	policy := audit.NewPolicy(doc)
	if policy.SeesArrivals() {
		c.found.Add(finding.AuditLogStrict.At(mode.Place, "%s is %s", mode.Name, mode.Value).
			So("If the audit log's disk fills, the API server refuses requests with 500, and is not ready.").
			Do("give the log a disk with room to spare, and watch the alert RKE2StewardAuditLogSpace"))
	} else if policy.LogsAnything() {
		c.found.Add(finding.SettingsConflict.At(mode.Place, "%s is %s, and the audit policy omits the stage RequestReceived", mode.Name, mode.Value).As(finding.Warning).
			So("The mode acts only at that stage, so events are silently lost when the disk is full.").Do("keep that stage, as the preset stig does"))
	}
}

// auditLog finds a path to which the API server's pod cannot write.
func (c *checker) auditLog(path rke2.Flag) {
	version, usual := c.Node.Version, c.config.DefaultAuditLog()
	unusable := func(cause string) finding.Finding {
		return finding.AuditLogUnusable.At(path.Place, "%s is %s, %s", path.Name, path.Value, cause)
	}
	mountsAnyPath := version.Has(rke2.HeedsAuditLogPath) && version.Has(rke2.MountsAuditLogAsFile)
	switch {
	case path.Value == audit.StandardOutput && mountsAnyPath:
		c.found.Add(unusable("which this release of RKE2 tries to mount").So("The pod would not start.").Do("name a file, or upgrade RKE2"))
	case !filepath.IsAbs(path.Value):
	case c.Node.Files.Stat(path.Value).Mode.IsDir():
		c.found.Add(unusable("which is a folder").So(apiServerExits).Do("name a file in it, such as audit.log"))
	case version.Has(rke2.MountsServerDir) && filepath.Dir(path.Value) == c.config.DataPath("server"):
		c.found.Add(unusable("whose folder RKE2 would mount twice").So("The kubelet refuses such a pod.").Do("use %s", usual))
	case !c.keepsOnNode(path.Value):
		lost := unusable("whose folder this release of RKE2 does not mount").
			So("The log stays inside the container, and is lost with it.").Do("use %s, or upgrade RKE2", usual)
		// A node does run so. Only the section audit promises a log that is proven.
		if _, isOfSection := c.Parts.Document(audit.Kind); !isOfSection {
			lost = lost.As(finding.Warning)
		}
		c.found.Add(lost)
	case version.Has(rke2.MountsAuditLogAsFile) && !strings.Contains(path.Value, "audit.log"):
		c.found.Add(unusable("which this release of RKE2 mounts read-only once it exists").
			So("The API server would exit at the restart after that.").Do("name the file audit.log"))
	}
}

// keepsOnNode reports whether what the API server writes to a path ends up on the node's disk.
func (c *checker) keepsOnNode(path string) bool {
	return slices.ContainsFunc(c.server.Mounts, func(mount rke2.Mount) bool { return hostfs.Within(path, mount.Pod) })
}
