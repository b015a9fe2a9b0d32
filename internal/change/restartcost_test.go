package change

import (
	"fmt"
	"io/fs"
	"testing"

	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
)

// fakeHandover notes on its machine whether it is armed.
type fakeHandover struct{ on *machine }

func (h fakeHandover) Arm(*rke2.Snapshot) { h.on.isArmed = true }
func (h fakeHandover) Disarm()            { h.on.isArmed = false }

func (d *disk) alter(path string, change func(*hostfs.File)) {
	file := d.entries[path]
	change(&file)
	d.entries[path] = file
}

func (m *machine) addLargeArchive() {
	const archive = "/var/lib/rancher/rke2/agent/images/core.tar.zst"
	m.disk.put(archive, nil)
	m.disk.alter(archive, func(file *hostfs.File) { file.Size = 2 << 30 })
}

func TestTheHandoverIsArmedOnlyWhileAChangeRestartsRKE2(t *testing.T) {
	w, m := liveOn(t, pinned)
	equal(t, "at rest", m.isArmed, false)
	m.save(withTTL(2))
	m.awaitPhase(store.Proving)
	equal(t, "during the start", m.isArmed, true)
	w.settle()
	equal(t, "afterwards", m.isArmed, false)
}

func TestAnOutageOfMinutesWaitsForAPerson(t *testing.T) {
	w, m := liveOn(t, pinned)
	m.addLargeArchive()
	m.save(withTTL(2))
	w.settle()
	m.is("waiting", "the only server's API away for about 3 minutes")
	equal(t, "restarts", m.restarts, 1)
	m.run(intent(store.Apply)).ends(Done)
	equal(t, "restarts", m.restarts, 2)
}

func TestAnOutageOfMinutesMayHappenInAWindow(t *testing.T) {
	w, m := liveOn(t, pinned)
	m.addLargeArchive()
	hour := m.Now().UTC().Hour()
	m.save(withTTL(2) + fmt.Sprintf("restart: {windows: '%02d:00-%02d:00 UTC'}\n", hour, (hour+2)%24))
	w.settle()
	m.is("live")
	equal(t, "restarts", m.restarts, 2)
}

func TestAnImportHoldsNoRestartThatKeepsTheAPIServer(t *testing.T) {
	w, m := liveOn(t, pinned+"restart: {onConfigChange: true}\n")
	m.addLargeArchive()
	m.edit("", "kubelet-arg: [max-pods=99]\n")
	w.settle()
	equal(t, "restarts for the kubelet", m.restarts, 2)
	m.edit("", "tls-san: [api.example.test]\n")
	w.settle()
	m.is("waiting", "the only server's API away")
}

func TestRKE2sKeyBindAddressNeedsNoAcceptance(t *testing.T) {
	w, m := liveOn(t, pinned)
	m.edit("", "bind-address: 192.0.2.1\n")
	m.save(withTTL(2))
	w.settle()
	m.is("live")
	equal(t, "restarts", m.restarts, 2)
}

func TestARollbackRestoresRegistriesWhereRancherHasOnlyImportedTheCluster(t *testing.T) {
	const path, before = rke2.ConfigDir + "/registries.yaml", "mirrors: {a.test: {endpoint: ['https://b.test']}}\n"
	w, m := liveOn(t, pinned)
	m.disk.put("/etc/rancher/agent/config.yaml", nil)
	m.disk.put(path, []byte(before))
	m.run(intent(store.Restart)).ends(Done)
	m.disk.put(path, []byte("mirrors: {a.test: {endpoint: ['https://c.test']}}\n"))
	w.settle()
	undo := intent(store.Rollback)
	undo.Last = true
	m.run(undo).ends(Done)
	equal(t, "registries.yaml", m.disk.text(path), before)
}

func TestAFileThatAUserMayWriteIsNotCopiedIntoARevision(t *testing.T) {
	const password = "/home/ada/password"
	const policy = pinned + "registries: {configs: {a.test: {auth: {username: a, password_file: " + password + "}}}}\n"
	w, m := liveOn(t, pinned)
	m.disk.put(password, []byte("planted-secret\n"))
	m.save(policy)
	w.settle()
	m.is("live")

	m.disk.alter("/home/ada", func(dir *hostfs.File) { dir.UID = 1000 })
	m.is("live", "file-writable-by-others")
	m.disk.put(password, []byte("what-a-link-leads-to\n"))
	w.settle()
	m.is("refused", "others than root may write /home/ada")
	equal(t, "restarts", m.restarts, 2)
}

func TestARollbackWritesNoFileThatAUserCouldReplaceByALink(t *testing.T) {
	const path = "/srv/shared/audit.yaml"
	w, m := liveOn(t, pinned)
	m.disk.put(path, []byte(auditPolicy))
	m.edit("", "audit-policy-file: "+path+"\n")
	m.run(intent(store.Restart)).ends(Done)
	const edited = auditPolicy + "omitManagedFields: true\n"
	m.disk.put(path, []byte(edited))
	m.disk.alter("/srv/shared", func(dir *hostfs.File) { dir.Mode = fs.ModeDir | 0o777 })
	w.settle()
	undo := intent(store.Rollback)
	undo.Last = true
	m.run(undo)
	equal(t, "the file", m.disk.text(path), edited)

	m.disk.alter("/srv/shared", func(dir *hostfs.File) { dir.Mode = fs.ModeDir | 0o755 })
	m.disk.put(path, []byte(edited+"omitStages: [Panic]\n"))
	m.run(undo).ends(Done)
	equal(t, "the file in a folder of root's", m.disk.text(path) == edited+"omitStages: [Panic]\n", false)
}
