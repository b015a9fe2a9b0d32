package change

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/rke2-steward/rke2-steward/internal/base/testtree"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/policy/decode"
	"github.com/rke2-steward/rke2-steward/internal/policy/section"
)

// snapshots is a section that only these tests have. It sets one key, and has no file.
type snapshots struct{ Dir decode.Value }

func (snapshots) Target() rke2.Program { return rke2.Supervisor }

func (s snapshots) Render(r *section.Renderer) {
	r.Key(rke2.Supervisor, "etcd-snapshot-dir", s.Dir.Text, s.Dir.Place)
}

func init() {
	policy.Sections = append(policy.Sections, section.Section{
		Keys: yamldoc.Fields{"snapshotDir": decode.Setting},
		Decode: func(_ *decode.Decoder, root yamldoc.Node, _ section.Given) section.Settings {
			if !root.Has("snapshotDir") {
				return nil
			}
			return snapshots{decode.Value{Node: root.Get("snapshotDir")}}
		},
	})
}

func TestAChangeThatOnlySetsAKeyIsRestartedProvenAndRolledBack(t *testing.T) {
	w, m := liveOn(t, "snapshotDir: /srv/a\n")
	first := m.status()
	equal(t, "it has a revision", len(first.Revision), 12)
	equal(t, "the revision that runs", first.Running, first.Revision)
	equal(t, "RKE2 has loaded the key", strings.Contains(m.loaded, "etcd-snapshot-dir: /srv/a"), true)
	equal(t, "restarts", m.restarts, 1)

	m.save("snapshotDir: " + fatal + "\n")
	w.settle()
	m.is("held", fatalWords)
	equal(t, "the revision after the failure", m.status().Running, first.Revision)

	m.save("snapshotDir: /srv/b\n")
	w.settle()
	m.is("live")
	equal(t, "another value is another revision", m.status().Running != first.Revision, true)

	m.run(intent(store.Rollback)).ends(Done)
	equal(t, "the revision after the rollback", m.status().Running, first.Revision)
	equal(t, "RKE2 has loaded the first key again", strings.Contains(m.loaded, "etcd-snapshot-dir: /srv/a"), true)
}

func TestALostBlockThatOnlySetsAKeyIsPutBackWithNoRestart(t *testing.T) {
	w, m := liveOn(t, "snapshotDir: /srv/a\n")
	m.disk.put(configPath, []byte("debug: false\n"))
	w.settle()
	m.is("live")
	equal(t, "the key is back", strings.Contains(m.config(), "etcd-snapshot-dir: /srv/a"), true)
	equal(t, "restarts", m.restarts, 1)
}

func TestARevisionWithNoFilesIsNotTakenForAnUninstall(t *testing.T) {
	root := testtree.Dir(t, testtree.Files{"steward.yaml": "snapshotDir: /srv/a\n", "config.yaml": "debug: false\n"})
	engine := ForTree(root)
	if _, err := engine.Run(t.Context(), intent(store.Apply)); err != nil {
		t.Fatal(err)
	}
	overwritten := testtree.Write(root, testtree.Files{"config.yaml": "debug: true\n"})
	if err := errors.Join(overwritten, os.Remove(root+policy.Path)); err != nil {
		t.Fatal(err)
	}
	node, err := engine.Observer.Files(t.Context(), nil)
	if err != nil {
		t.Fatal(err)
	}
	equal(t, "the installation", node.Installation, observe.Intact)
}
