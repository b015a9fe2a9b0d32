package plan

import (
	"fmt"
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/judge/aging"
	"github.com/rke2-steward/rke2-steward/internal/judge/check"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// NextStart is what a reboot would load: the files as they are now, whatever the plan would make of them.
type NextStart struct {
	// Faults are the errors in those files, but for any that the policy waives or that the running node has disproved.
	Faults finding.List
	// IsUntried says that the files have something that the RKE2 that runs has not started on.
	IsUntried bool
	// Inputs is a digest of all that a rehearsal of them rests on. It is set only if they are untried.
	Inputs deploy.InputsDigest
}

// NextStart judges the node's files as they are.
func (p *Plan) NextStart(node *observe.Node) NextStart {
	start := NextStart{Faults: p.faultsOnDisk(node), IsUntried: p.hasUntriedFiles(node.Run)}
	start.Faults.Add(node.Excused(aging.StartObstacles(node)...).With(finding.Error)...)
	if start.IsUntried {
		// A twin compares the files with what runs, so its verdict ends with that start.
		head := fmt.Sprintln(node.Version, node.Service.Invocation, node.Config.Revision())
		start.Inputs = componentsDigest(node.Snapshot, string(digestWithFiles(node.Snapshot, p.From, head)))
	}
	return start
}

func (p *Plan) faultsOnDisk(node *observe.Node) finding.List {
	// A plan that writes nothing has checked these very files.
	if p.Done() && !p.Findings.HasErrors() {
		return nil
	}
	asTheyAre := *p
	asTheyAre.After = node.Snapshot
	var faults finding.List
	for _, found := range node.Excused(asTheyAre.soften(node, check.Run(p.subjectOf(node, node.Snapshot)))...) {
		if found.Severity == finding.Error {
			faults.Add(found.Scrubbed(node.Secrets))
		}
	}
	return faults
}

func (p *Plan) hasUntriedFiles(node observe.Run) bool {
	if !node.Live {
		return false
	}
	// A component that cannot reload such a file goes on with the earlier one, and says little.
	hasNewCertificate := node.Up() && slices.ContainsFunc(node.NamedFiles().Paths(rke2.Renewed), func(path string) bool { return !node.UntouchedSinceStart(path) })
	return p.Pending.Any() || len(p.Pending.Unknown) > 0 || node.Running() != node.Config.Revision() || hasNewCertificate
}
