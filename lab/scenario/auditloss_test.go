package scenario_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rke2-steward/rke2-steward/lab/internal/rig"
)

// rotating has the audit log rotate at each mebibyte, and keeps every file.
const rotating = "audit: {rules: [{level: Metadata}], log: {maxSize: 1, maxBackup: 1000}}\n"

func (n node) auditFiles() []string {
	files, err := filepath.Glob(filepath.Join(filepath.Dir(n.Disk(auditLog)), "audit*.log"))
	must(n.t, err)
	return files
}

// rotateAuditLog has the API server that runs rotate its log, after which it no longer opens that for appending.
func (n node) rotateAuditLog() {
	before := len(n.auditFiles())
	longRequest := namespacePath + "?padding=" + strings.Repeat("x", 30_000)
	must(n.t, rig.Every(n.t.Context(), time.Millisecond, patience, func() error {
		if err := n.api.Get(longRequest); err != nil || len(n.auditFiles()) == before {
			return fmt.Errorf("the audit log has not rotated: %w", err)
		}
		return nil
	}))
}

// answeredDuring sends requests on a kept connection and on new ones while do runs. It returns the audit ids of those that were answered.
func (n node) answeredDuring(name string, do func()) []string {
	sender := func(name string, api rig.API, answered *[]string) func() {
		sent := 0
		return func() {
			sent++
			id := fmt.Sprint(name, "-", sent)
			// A server that is ending turns requests away before it audits them, and asks for a retry.
			status, _, _ := api.WithAuditID(id).Send(http.MethodGet, namespacePath, "")
			if status == http.StatusOK || status == http.StatusForbidden {
				*answered = append(*answered, id)
			}
		}
	}
	api := n.reader()
	var kept, unkept []string
	every(20*time.Millisecond, sender(name+"-kept", api, &kept), func() {
		every(100*time.Millisecond, sender(name+"-new", api.Unkept(), &unkept), do)
	})
	if len(kept) == 0 || len(unkept) == 0 {
		n.t.Errorf("%d requests were answered on the kept connection, and %d on new ones", len(kept), len(unkept))
	}
	return append(kept, unkept...)
}

// hasAudited fails unless every line of the audit log is an event, and the requests are among them.
func (n node) hasAudited(ids []string) {
	n.t.Helper()
	// The log may rotate while it is read, or end in half a line. What is really lost stays lost.
	must(n.t, rig.Until(n.t.Context(), 10*time.Second, func() error {
		completed := map[string]bool{}
		damaged := 0
		for _, file := range n.auditFiles() {
			content, _ := os.ReadFile(file)
			for line := range strings.Lines(string(content)) {
				var event struct{ AuditID, Stage string }
				if json.Unmarshal([]byte(line), &event) != nil {
					damaged++
				}
				completed[event.AuditID] = completed[event.AuditID] || event.Stage == "ResponseComplete"
			}
		}
		var lost []string
		for _, id := range ids {
			if !completed[id] {
				lost = append(lost, id)
			}
		}
		if len(lost)+damaged > 0 {
			return fmt.Errorf("%d lines are not JSON, and %d of %d answered requests are not in the log: %v", damaged, len(lost), len(ids), lost)
		}
		return nil
	}))
	n.t.Logf("  all %d answered requests are in the log", len(ids))
}

// auditLosesNothing makes several changes on top of a policy, and leaves the node live.
func (l lab) auditLosesNothing(n node, policy string) {
	l.step("with an audit log that has rotated, every answered request is in it across changes", func() {
		apply := func(more string) {
			n.write("/root/draft.yaml", policy+rotating+more)
			contains(l.t, n.sh("rke2-steward apply --accept -f /root/draft.yaml"), " is live.")
		}
		apply("")
		var answered []string
		for change := range *auditedChanges {
			n.rotateAuditLog()
			answered = append(answered, n.answeredDuring(fmt.Sprint("change-", change), func() {
				// From the third on, the old API server goes on serving after SIGTERM, as it does behind many load balancers.
				delay := map[bool]string{true: "10s", false: "0s"}[change > 0]
				apply(fmt.Sprintf("apiServer: {args: {event-ttl: %dm, shutdown-delay-duration: %s}}\n", 61+change, delay))
			})...)
		}
		n.hasAudited(answered)
	})
}

func TestNoAuditEventIsLost(t *testing.T) {
	l := up(t, rig.Options{Servers: 1})
	l.story("five changes", func(l lab) { l.auditLosesNothing(l.server(1), often) })

	l.story("a port that is shared, as earlier revisions have it, loses none either, also in a restart by hand", func(l lab) {
		n := l.server(1)
		sharing := func(ttl string) string {
			return often + rotating + "apiServer: {args: {permit-port-sharing: true, event-ttl: " + ttl + "}}\n"
		}
		n.saveAccepted(sharing("2h"))
		n.await("live")
		n.rotateAuditLog()
		answered := n.answeredDuring("shared", func() {
			n.save(sharing("3h"))
			n.await("live")
		})
		n.awaitDaemonLive()
		n.rotateAuditLog()
		answered = append(answered, n.answeredDuring("by-hand", func() {
			n.write(operatorsDropIn, "kube-apiserver-arg+: [request-timeout=61s]\n")
			n.sh("systemctl restart rke2-server")
			n.awaitFlag("request-timeout=61s")
		})...)
		n.hasAudited(answered)
	})
}
