package change

import (
	"strings"
	"testing"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/node/store"
)

const (
	auditPolicy   = "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: Metadata}]\n"
	kubeletConfig = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"
	namedPath     = "/etc/auth/named"
)

// liveWithFile returns a server whose policy gives the API server a flag that names a file.
func liveWithFile(t *testing.T, flag, content, more string) (*world, *machine) {
	w, m := liveOn(t, pinned)
	m.disk.put(namedPath, []byte(content))
	m.save(pinned + "apiServer: {args: {audit-log-path: '-', " + flag + ": " + namedPath + "}}\n" + more)
	m.run(accepting(store.Apply)).ends(Done)
	w.settle()
	return w, m
}

func authorizers(name string) string {
	return "apiVersion: apiserver.config.k8s.io/v1\nkind: AuthorizationConfiguration\nauthorizers: [{type: AlwaysAllow, name: " + name + "}]\n"
}

func undoLast() Intent {
	asked := intent(store.Rollback)
	asked.Last = true
	return asked
}

func TestAnEditOfANamedFileIsPendingAndARollbackRestoresIt(t *testing.T) {
	_, m := liveWithFile(t, "audit-policy-file", auditPolicy, "")
	edited := strings.Replace(auditPolicy, "Metadata", "Request", 1)
	m.disk.put(namedPath, []byte(edited))
	m.is("live", "restart pending: "+namedPath)

	m.edit("", fatalEdit)
	m.run(intent(store.Restart)).ends(Failed)
	equal(t, "the file", m.disk.text(namedPath), auditPolicy)
	equal(t, "the edit is kept", m.disk.has(store.Dir+"/saved", edited), true)
}

func TestCredentialsAreNeverKeptOrPutBack(t *testing.T) {
	const webhook = "clusters: []\nusers: [{name: a, user: {token: planted}}]\n"
	for flag, content := range map[string]string{"token-auth-file": "planted,user,1\n", "audit-webhook-config-file": webhook} {
		t.Run(flag, func(t *testing.T) {
			_, m := liveWithFile(t, flag, content, "")
			if flag == "token-auth-file" {
				equal(t, "the copy in the state", string(m.state().Inputs.Files[namedPath].Data), "")
			}
			rotated := strings.Replace(content, "planted", "rotated", 1)
			m.disk.put(namedPath, []byte(rotated))
			m.is("live", "restart pending: "+namedPath)

			m.edit("", fatalEdit)
			m.run(intent(store.Restart)).ends(Failed)
			equal(t, "the file", m.disk.text(namedPath), rotated)
			contains(t, m.lastEvent().Detail, namedPath+" was not restored")
		})
	}
}

func TestARenewedCertificateIsNotPending(t *testing.T) {
	_, m := liveWithFile(t, "tls-cert-file", "first", "")
	m.disk.put(namedPath, []byte("renewed"))
	equal(t, "a restart is pending", m.status().RestartPending, false)
}

func TestBrokenCredentialsAreNotTakenForAFaultOfTheRehearsal(t *testing.T) {
	w, m := liveWithFile(t, "tls-cert-file", "first", "")
	w.wait(time.Minute)
	m.disk.put(namedPath, []byte("broken"))
	m.liveFlagsFail = true
	restarts := m.restarts
	m.run(intent(store.Restart)).ends(Failed)
	equal(t, "restarts", m.restarts, restarts)
}

func TestAFileThatTheAPIServerReloadsNeedsNoRestart(t *testing.T) {
	w, m := liveWithFile(t, "authorization-config", authorizers("a"), "restart: {onConfigChange: true}\n")
	restarts := m.restarts
	m.disk.put(namedPath, []byte(authorizers("b")))
	w.wait(20 * time.Second)
	m.is("live", "has not been seen to")

	m.reloaded = m.disk.text(namedPath)
	w.settle()
	equal(t, "a restart is pending", m.status().RestartPending, false)
	equal(t, "the last good copy", string(m.state().Inputs.Files[namedPath].Data), m.reloaded)

	m.disk.put(namedPath, []byte(authorizers("c")))
	w.settle()
	m.is("refused", "auth-flag-changed")
	equal(t, "restarts", m.restarts, restarts)
}

func TestAFileThatAnEarlierReleaseDidNotKeepIsTakenUpWithNoRestart(t *testing.T) {
	w, m := liveWithFile(t, "audit-policy-file", auditPolicy, "")
	restarts, state := m.restarts, m.state()
	delete(state.Inputs.Files, namedPath)
	if err := store.New(m.disk).Save(state); err != nil {
		t.Fatal(err)
	}
	w.settle()
	equal(t, "the last good copy", string(m.state().Inputs.Files[namedPath].Data), auditPolicy)
	equal(t, "restarts", m.restarts, restarts)
}

func TestLastUndoesWhicheverChangeWasLast(t *testing.T) {
	const edit = "debug: true\n"
	for name, c := range map[string]struct {
		change   func(*machine)
		restarts int // that the undoing takes
	}{
		"a policy":           {func(m *machine) { m.save(withTTL(2)) }, 1},
		"objects alone":      {func(m *machine) { m.save(strings.Replace(pinned, "env=test", "env=b", 1)) }, 0},
		"an edit not loaded": {func(m *machine) { m.edit("", edit) }, 0},
		"an edit, by restart": {func(m *machine) {
			m.edit("", edit)
			m.run(intent(store.Restart))
		}, 1},
		"an edit, by systemctl": {func(m *machine) {
			m.edit("", edit)
			m.startRKE2()
		}, 1},
		"an edit that broke the node": {func(m *machine) {
			m.edit("", fatalEdit)
			m.startRKE2()
		}, 1},
		"a new drop-in": {func(m *machine) {
			m.disk.put(configPath+".d/10.yaml", []byte(edit))
			m.run(intent(store.Restart))
		}, 1},
		"both at once": {func(m *machine) {
			m.edit("", edit)
			m.save(withTTL(2))
		}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			w, m := liveOn(t, pinned)
			config := m.config()
			w.wait(time.Second)
			c.change(m)
			w.settle()
			restarts := m.restarts
			m.run(undoLast()).ends(Done)
			w.settle()
			equal(t, "RKE2's config", m.config()+m.disk.text(configPath+".d/10.yaml"), config)
			equal(t, "what RKE2 has loaded", m.loaded, config)
			equal(t, "the selector", w.selector("test"), "env=test")
			equal(t, "restarts", m.restarts-restarts, c.restarts)
			m.run(undoLast()).fails("no last change")
		})
	}
}

func TestAPlainRollbackSaysWhatItTakesAwayAndLeavesTheEditToLast(t *testing.T) {
	w, m := liveWithFile(t, "audit-policy-file", auditPolicy, "")
	m.edit("", "debug: true\n")
	m.run(intent(store.Restart))

	before := w.lastEffect
	node, planned, err := m.newEngine("rollback").PlanRollback(t.Context(), intent(store.Rollback))
	if err != nil {
		t.Fatal(err)
	}
	contains(t, strings.Join(planned.Effects(node.Snapshot), "\n"), "removes the API server's flag audit-policy-file="+namedPath)
	equal(t, "the time of the last write", w.lastEffect, before)

	m.run(intent(store.Rollback)).ends(Done)
	contains(t, strings.Join(w.log, "\n"), "undo: removes the API server's flag audit-policy-file", "your own edit of "+configPath, "rollback --last")
	m.run(undoLast()).ends(Done)
	equal(t, "the edit is loaded", strings.Contains(m.loaded, "debug"), false)
}

func TestLastTakesNothingOlderAwayAfterAChangeThatWasRolledBack(t *testing.T) {
	w, m := liveOn(t, pinned)
	m.save(pinned + fatalArgs)
	w.settle()
	m.run(undoLast()).fails("no last change")
}

func TestAFileStaysPendingWhileRKE2KeepsItsPod(t *testing.T) {
	w, m := liveWithFile(t, "audit-policy-file", auditPolicy, "restart: {onConfigChange: true}\n")
	restarts := m.restarts
	m.keepsPod = true
	m.disk.put(namedPath, []byte(auditPolicy+"omitManagedFields: true\n"))
	w.wait(time.Hour)
	m.is("live", "has kept the pod of kube-apiserver")
	equal(t, "restarts", m.restarts-restarts, 1)
	equal(t, "the last good copy", string(m.state().Inputs.Files[namedPath].Data), auditPolicy)

	m.podStarted = m.Now()
	w.wait(10 * time.Minute)
	equal(t, "a restart is pending", m.status().RestartPending, false)
}

func TestAWebhooksFileGoesBackOnlyWithTheTokenThatItHasNow(t *testing.T) {
	const webhook = "clusters: []\nusers: [{name: a, user: {token: planted}}]\n"
	for edited, isRestored := range map[string]bool{webhook + "slip: [": true, "users: [{user: {token: rotated": false} {
		_, m := liveWithFile(t, "audit-webhook-config-file", webhook, "")
		m.disk.put(namedPath, []byte(edited))
		m.run(undoLast())
		equal(t, edited+" is restored", m.disk.text(namedPath) == webhook, isRestored)
	}
}

func TestLastBringsBackAFileThatTheEditMoved(t *testing.T) {
	w, m := liveOn(t, pinned)
	m.disk.put(namedPath, []byte(kubeletConfig))
	m.edit("", "kubelet-arg: [config="+namedPath+"]\n")
	m.run(intent(store.Restart))
	w.wait(time.Minute)
	m.disk.drop(namedPath)
	m.disk.put(namedPath+"2", []byte(kubeletConfig))
	m.edit(namedPath, namedPath+"2")
	m.run(intent(store.Restart))
	m.run(undoLast()).ends(Done)
	equal(t, "the file", m.disk.text(namedPath), kubeletConfig)
}

func TestANewDropInOfTheKubeletsIsPendingAndARollbackSetsItAside(t *testing.T) {
	const dropIn = "/var/lib/rancher/rke2/agent/etc/kubelet.conf.d/50-site.conf"
	w, m := liveOn(t, pinned)
	w.wait(time.Minute)
	m.disk.put(dropIn, []byte(kubeletConfig))
	w.settle()
	m.is("live", "restart pending: "+dropIn)

	m.edit("", fatalEdit)
	m.run(intent(store.Restart)).ends(Failed)
	equal(t, "the drop-in", m.disk.text(dropIn), "")
	equal(t, "it is kept", m.disk.has(store.Dir+"/saved", kubeletConfig), true)

	w.wait(time.Minute)
	m.disk.put(dropIn, []byte(kubeletConfig))
	w.wait(time.Minute)
	m.run(intent(store.Restart)).ends(Done)
	m.run(undoLast()).ends(Done)
	equal(t, "the drop-in after rollback --last", m.disk.text(dropIn), "")
}

func TestARollbackRemovesRKE2sCopiesOfTheKubeletsFiles(t *testing.T) {
	const dropIns = "/var/lib/rancher/rke2/agent/etc/kubelet.conf.d/"
	for original, c := range map[string]struct{ before, edit, copied string }{
		"/etc/kubelet.yaml":     {"", "kubelet-arg: [config=/etc/kubelet.yaml]\n", dropIns + "10-cli-config.conf"},
		"/etc/kubelet.d/b.conf": {"kubelet-arg: [config-dir=/etc/kubelet.d]\n", "", dropIns + "20-cli-config-dir/b.conf"},
	} {
		w, m := liveOn(t, pinned)
		m.disk.put("/etc/kubelet.d/a.conf", []byte(kubeletConfig))
		m.edit("", c.before)
		m.run(intent(store.Restart)).ends(Done)
		w.wait(time.Minute)

		m.disk.put(original, []byte(kubeletConfig))
		m.edit("", c.edit)
		equal(t, "a restart is pending", m.status().RestartPending, true)
		m.disk.put(c.copied, []byte(kubeletConfig)) // as the start will
		m.run(intent(store.Restart)).ends(Done)
		m.run(undoLast()).ends(Done)
		equal(t, "the copy of "+original, m.disk.text(c.copied), "")
	}
}

func TestLastBringsBackATemplateThatWasDeleted(t *testing.T) {
	const template, content = "/var/lib/rancher/rke2/agent/etc/containerd/config-v3.toml.tmpl", `{{ template "base" . }}`
	w, m := liveOn(t, pinned)
	m.disk.put(template, []byte(content))
	m.run(intent(store.Restart)).ends(Done)
	w.wait(time.Minute)
	m.disk.drop(template)
	m.run(intent(store.Restart)).ends(Done)
	m.run(undoLast()).ends(Done)
	equal(t, "the template", m.disk.text(template), content)
}
