package scenario_test

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/rke2-steward/rke2-steward/lab/internal/rig"
)

const shipped = "/usr/share/rke2-steward/"

// monitoringFiles have the daemon serve TLS with a login, and a Prometheus scrape that.
func monitoringFiles(t *testing.T) map[string]string {
	cert, key, hash := tlsAndLogin(t)
	return map[string]string{
		"/etc/rke2-steward/tls.crt":  cert,
		"/etc/rke2-steward/tls.key":  key,
		"/etc/rke2-steward/web.yaml": fmt.Sprintf("tls_server_config: {cert_file: tls.crt, key_file: tls.key}\nbasic_auth_users: {prometheus: %q}\n", hash),
		"/etc/default/rke2-steward":  `ARGS="--web.listen-address=:9847 --web.config.file=/etc/rke2-steward/web.yaml"` + "\n",
		shipped + "alerts_test.yaml": readFile(t, "../../packaging/monitoring/alerts_test.yaml"),
		"/root/prometheus.yaml": `global: {scrape_interval: 1s, evaluation_interval: 1s}
rule_files: [` + shipped + `alerts.yaml]
scrape_configs:
  - job_name: rke2-steward
    scheme: https
    tls_config: {ca_file: /etc/rke2-steward/tls.crt}
    basic_auth: {username: prometheus, password: ` + password + `}
    static_configs: [{targets: ["server-1:9847"]}]
`,
	}
}

// finds waits until the node's Prometheus has a result for a query.
func (n node) finds(query string) {
	n.t.Helper()
	n.eventually(fmt.Sprintf(`curl -sS 127.0.0.1:9090/api/v1/query --data-urlencode 'query=%s' | tee /dev/stderr | grep -F '"value":'`, query))
}

func TestMonitoring(t *testing.T) {
	l := up(t, rig.Options{Servers: 1, Files: monitoringFiles(t)})
	l.setUp(func(l lab) {
		n := l.server(1)
		n.sh("systemd-run prometheus --config.file=/root/prometheus.yaml --storage.tsdb.path=/root/tsdb --web.listen-address=127.0.0.1:9090")
	})
	const curl = "curl -s --cacert /etc/rke2-steward/tls.crt https://server-1:9847/metrics"

	l.story("the metrics need TLS and the login", func(l lab) {
		t, n := l.t, l.server(1)
		n.finds(`up{job="rke2-steward"} == 1`)
		contains(t, n.sh(curl+" -i; "+curl+" -i -u prometheus:guess | head -1"), " 401", "Unauthorized")
		lacks(t, n.sh("curl -s http://server-1:9847/metrics; "+curl+"; "+curl+" -u prometheus:guess"), "rke2_steward")
	})

	l.story("a key that is gone takes the metrics away, and leaves the daemon running", func(l lab) {
		t, n := l.t, l.server(1)
		n.sh("cd /etc/rke2-steward; mv tls.key gone; systemctl restart rke2-steward")
		n.eventually("journalctl -u rke2-steward | grep 'cannot serve metrics.*tls.key'")
		const cannotConnect = 7
		n.exits(cannotConnect, "curl -s http://server-1:9847/metrics")
		contains(t, n.exits(1, ". /etc/default/rke2-steward; rke2-steward run $ARGS"), "--web.config.file", "tls.key")
		n.sh("cd /etc/rke2-steward; mv gone tls.key; systemctl is-active rke2-steward; systemctl restart rke2-steward")
	})

	l.story("the rules pass their tests", func(l lab) {
		n := l.server(1)
		n.sh("cd " + shipped + "; promtool check rules --lint-fatal alerts.yaml; promtool test rules alerts_test.yaml")
	})

	l.story("alerts and the dashboard", func(l lab) {
		t, n := l.t, l.server(1)
		l.step("a command's change and its rollback are counted, and raise their alerts", func() {
			n.write("/root/good.yaml", pinned+"restart: {mode: manual}\n")
			n.write("/root/fatal.yaml", pinned+"restart: {mode: manual}\n"+fatal)
			n.sh("rke2-steward apply -f /root/good.yaml")
			n.exits(1, "rke2-steward apply -f /root/fatal.yaml")
			n.finds(`rke2_steward_restarts_total{outcome="live"} == 1 and on () rke2_steward_rollbacks_total{outcome="live"} == 1`)
			n.finds(`ALERTS{alertname="RKE2StewardRolledBack", alertstate="firing"}`)
			n.finds(`ALERTS{alertname="RKE2StewardPolicyNotLive", state="held"}`)
		})

		l.step("every query of the dashboard has a result, and every metric of the rules exists", func() {
			// A warning, and a change that waits.
			n.write(configPath+".d/forgotten.conf", "debug: true\n")
			n.save(pinned + "restart: {mode: manual}\nadmission: {enable: AlwaysPullImages}\n")
			var dashboard struct {
				Panels []struct{ Targets []struct{ Expr string } }
			}
			must(t, json.Unmarshal([]byte(n.sh("cat "+shipped+"dashboard.json")), &dashboard))
			queries := regexp.MustCompile(`rke2_steward_\w+`).FindAllString(n.sh("cat "+shipped+"alerts.yaml "+shipped+"dashboard.json"), -1)
			for _, panel := range dashboard.Panels {
				for _, target := range panel.Targets {
					queries = append(queries, strings.NewReplacer("$cluster", ".*", "$instance", "server-1:9847").Replace(target.Expr))
				}
			}
			for _, query := range queries {
				n.finds(query)
			}
			t.Logf("  %d queries of %d panels", len(queries), len(dashboard.Panels))
			n.sh(curl + " -u prometheus:" + password + " | promtool check metrics")
		})
	})
}
