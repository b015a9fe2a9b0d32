package change

import (
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/judge/writes"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
)

func (j *job) findRepair(facts *gathered) {
	node := facts.Node
	facts.Work.Repair, facts.Work.LostBlock = writes.Repair(node)
	if facts.Work.Repair.Done() || node.Paused != "" {
		return
	}
	beingWritten := slices.ContainsFunc(node.ConfigFiles(), func(path string) bool {
		// A write that has ended since the file was read may have been under way then, and the block only not written yet.
		return node.FS.BeingWritten(path) || !hostfs.Same(node.FS.Read(path).Data, node.Files.Read(path).Data)
	})
	tooOften := !j.intent.IsCommand() && !node.State.NextRepair(node.Now).IsZero()
	facts.want(store.RepairBlock, !beingWritten && !tooOften)
}

// repair puts the deployment in force back in place, with no restart and whatever the window.
func (j *job) repair(node observe.Run, work Work) error {
	install, state := work.Repair, node.State
	note, err := j.install(node.Machine, install, j.Observer.FS.Apply)
	if err != nil {
		return err
	}
	detail := "restored " + strings.Join(install.Paths(), ", ")
	if install.File != "" && install.File != state.Current.BlockFile {
		detail = "the block is now in " + install.File + ", since " + install.Why
	}
	if note != "" {
		detail += "; " + note
	}
	state.Overwritten = state.Overwritten || work.LostBlock
	state.Current.BlockFile = install.File
	state.Log(store.Event{
		Time: node.Now, Kind: store.Repair, By: j.intent.By, Policy: state.Current.Policy, Revision: state.Current.Revision, Outcome: store.Repaired, Detail: detail,
	})
	j.say(Message{Name: "repair", Detail: detail, Trouble: true})
	return nil
}
