package check_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
)

func TestNoPolicyLogsToAFileOfSomeoneElses(t *testing.T) {
	const event = `{"kind":"Event","apiVersion":"audit.k8s.io/v1","level":"Metadata"}` + "\n"
	node := files{
		"config.yaml":                              "token: t\n",
		"/var/log/audit/audit.log":                 "type=DAEMON_START msg=audit(1.1:1): op=start\n",
		"/var/log/syslog":                          "Jan  1 started\n",
		"/var/log/web/access.log":                  "GET /\n",
		"/var/log/web/audit.log":                   "",
		"/var/log/kept/api.log":                    event,
		"/var/log/kept/other.log":                  "text\n",
		"/var/log/old/api.log":                     `2026-01-01T00:00:00Z AUDIT: id="1" stage="x"`,
		"/var/log/made/audit.log":                  "",
		"/srv/mail/root":                           "",
		"/var/log/link/audit.log":                  "-> /etc/nologin",
		"/var/log/etc":                             "-> /etc/rancher",
		"/etc/kubernetes/in-use.log":               event,
		"/srv/database/base":                       "rows",
		"/srv/a/audit-2026-01-01T00-00-00.000.log": "someone's notes",
	}
	// An empty cause means that the path is allowed.
	for path, cause := range map[string]string{
		"/var/log/audit/audit.log":                          "not an audit log",
		"/var/log/audit/audit.log.1":                        "auditd's",
		"/var/log/syslog":                                   "not an audit log",
		"/var/log/messages":                                 "others use too",
		"/var/log/web/error.log":                            "others use too",
		"/var/log/web/audit.log":                            "exists, in a folder that others use",
		"/var/log/link/audit.log":                           "a link to /etc/nologin",
		"/var/log/etc/audit.log":                            "no log belongs in /etc",
		"/var/log/../../etc/cron.d/audit":                   "no log belongs in /etc",
		"/var/log/pods/audit.log":                           "no log belongs in /var/log/pods",
		"/etc/rancher/rke2/config.yaml":                     "not an audit log",
		"/etc/rancher/rke2/config.yaml.d/audit.yaml":        "no log belongs in /etc",
		"/dev/null":                                         "no log belongs in /dev",
		"/var/lib/rke2-steward/state.json":                  "no log belongs in",
		"/var/lib/rancher/rke2/server/manifests/audit.yaml": "no log belongs in /var/lib/rancher/rke2",
		"/var/lib/rancher/rke2/server/tls/audit.log":        "no log belongs in /var/lib/rancher/rke2",
		"/srv/mail/root":                                    "exists, and whose path lacks",
		"/srv/tools/kubectl":                                "not named like a log",
		"/var/lib/rancher/agent/plans/audit.plan":           "no log belongs in /var/lib/rancher",
		"/srv/new/api.log":                                  "",
		"/srv/database/wal":                                 "others use too",
		"/srv/a/audit.log":                                  "rotation would delete",
		"/var/lib/rancher/rke2/server/logs/audit.log":       "",
		"/var/lib/rancher/rke2/server/logs/api.log":         "",
		"/var/log/kube-audit/audit.log":                     "",
		"/var/log/kube-audit.log":                           "",
		"/var/log/audit/kube-apiserver-audit.log":           "",
		"/var/log/kept/api.log":                             "",
		"/var/log/old/api.log":                              "",
		"/var/log/made/audit.log":                           "",
		"/etc/kubernetes/in-use.log":                        "",
	} {
		for _, form := range []string{"audit: {preset: recommended, log: {path: %s}}", "apiServer: {args: {audit-log-path: %s}}"} {
			tree := maps.Clone(node)
			tree["steward.yaml"] = fmt.Sprintf(form, path)
			got := errorOfAnother(problems(t, "v1.34.1", tree))
			if !strings.Contains(got, cause) || cause == "" && got != "" {
				t.Errorf("%s: got %q, want %q", tree["steward.yaml"], got, cause)
			}
		}
	}
}

func errorOfAnother(found finding.List) string {
	for _, one := range found.With(finding.Error) {
		if one.Code == finding.FileOfAnother {
			return one.Message
		}
	}
	return ""
}

func TestOtherWaysToWriteToSomeoneElsesFile(t *testing.T) {
	const own = "kube-apiserver-arg: audit-log-path=/var/log/syslog\n"
	for name, c := range map[string]struct {
		config, policy string
		isError        bool
	}{
		"a socket in a file's place":             {"", "apiServer: {args: {debug-socket-path: /var/log/syslog}}", true},
		"a socket inside the container":          {"", "apiServer: {args: {debug-socket-path: /tmp/debug.sock}}", false},
		"a section that takes up an unused path": {own, "audit: {preset: recommended}", true},
		"the operator's own path":                {own, "podSecurity: {warn: baseline}", false},
	} {
		found := problems(t, "v1.34.1", files{"config.yaml": c.config, "steward.yaml": c.policy, "/var/log/syslog": "text"})
		if isError := errorOfAnother(found) != ""; isError != c.isError || c.config != "" && !found.Has(finding.FileOfAnother) {
			t.Errorf("%s: %v", name, found)
		}
	}
}

func TestALogThatIsInUseBlocksNoChange(t *testing.T) {
	const path = "/var/lib/rancher/rke2/audit/audit.log"
	found := problems(t, "v1.34.1", files{
		"steward.yaml": "audit: {preset: recommended, log: {path: " + path + "}}",
		path:           "",
		"/var/lib/rancher/rke2/agent/pod-manifests/kube-apiserver.yaml": "spec: {containers: [{args: [--audit-log-path=" + path +
			", --admission-control-config-file=/etc/rancher/rke2/steward/0123456789ab/admission.yaml]}]}",
	})
	if errorOfAnother(found) != "" || !found.Has(finding.FileOfAnother) {
		t.Error(found)
	}
}
