package scenario_test

import (
	"flag"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/rke2-steward/rke2-steward/lab/internal/rig"
)

var updatesWords = flag.Bool("update-words", false, "write testdata/words anew from what the commands print")

// varying is what differs from run to run, each with what stands for it.
var varying = []struct {
	pattern *regexp.Regexp
	standIn string
}{
	{regexp.MustCompile(`(?m) +\d+\.\ds$`), ""},
	{regexp.MustCompile(`(?m)^ +\d+s  `), "   Ns  "},
	{regexp.MustCompile(`saved/\S+`), "saved/FOLDER"},
	{regexp.MustCompile(`\d{4}-\d\d-\d\d( \d\d:\d\d:\d\d UTC)?`), "DATE"},
	{regexp.MustCompile(`\b[0-9a-f]{12}\b`), "0123456789ab"},
	{regexp.MustCompile(`\d+ (checks|exercises|days)`), "N $1"},
}

// says runs commands, and compares all that they print with a file in testdata/words.
func (n node) says(name string, commands ...string) {
	n.t.Helper()
	var said strings.Builder
	for _, command := range commands {
		said.WriteString("$ rke2-steward " + command + "\n")
		said.WriteString(n.patiently().sh("cd /root; rke2-steward " + command + ` 2>&1 || echo "(exit $?)"`))
	}
	got, path := said.String(), "testdata/words/"+name+".txt"
	for _, one := range varying {
		got = one.pattern.ReplaceAllString(got, one.standIn)
	}
	if *updatesWords {
		must(n.t, os.WriteFile(path, []byte(got), 0o644))
	}
	equal(n.t, path, got, readFile(n.t, path))
}

func TestTheWordsOfTheMainStories(t *testing.T) {
	const good = "podSecurity: {enforce: baseline}\nnamespaces: {test: {podSecurity: restricted}}\nrke2: {all: {kubelet-arg: [max-pods=200]}}\n"
	const fatal = good + "apiServer: {args: {tls-sni-cert-key: '/etc/junk.pem,/etc/junk.pem'}}\n"
	l := up(t, rig.Options{Servers: 1, Files: map[string]string{
		"/etc/junk.pem":     "junk\n",
		"/root/good.yaml":   good,
		"/root/fatal.yaml":  fatal,
		"/root/waived.yaml": fatal + "waive: {rehearsal-failed: a test, cluster-at-risk: a test}\n",
	}})
	n := l.server(1)
	n.await("no-policy")
	// A daemon would take some of the steps before the command does.
	n.sh("kubectl create namespace test; systemctl stop rke2-steward")

	n.says("good", "apply -f good.yaml")
	n.says("refused", "apply -f fatal.yaml")
	n.says("failed", "apply -f waived.yaml", "status")
	n.sh("rke2-steward apply -f /root/good.yaml")
	n.write(configPath, "etcd-snapshot-retention: 9\ndebug: true\n"+n.sh("cat "+configPath))
	n.says("waiting", "pause", "restart", "resume")
	n.says("edits", "restart", "history")

	n.sh("mkdir -p " + configPath + ".d; echo 'kube-apiserver-arg: [reqest-timeout=2m]' >" + operatorsDropIn + "; systemctl restart --no-block rke2-server")
	n.eventually("rke2-steward status | grep 'broken: the API server exited'")
	n.says("outage", "status", "rollback")
}

func TestTheWordsOfAClustersStories(t *testing.T) {
	const good = "rke2: {all: {kubelet-arg: [max-pods=200]}}\n"
	const fatal = good + "apiServer: {args: {proxy-client-cert-file: /etc/hostname, proxy-client-key-file: /etc/hostname}}\n"
	l := up(t, rig.Options{Servers: 1, Workers: 1, Files: map[string]string{
		"/root/good.yaml":   good,
		"/root/fatal.yaml":  fatal,
		"/root/waived.yaml": fatal + "waive: {rehearsal-failed: a test, cluster-at-risk: a test}\n",
	}})
	n := l.server(1)
	n.sh("rke2-steward status --cluster --wait")

	// With --first and --only, the nodes end in the same order in every run.
	n.says("cluster-good", "apply -f good.yaml --cluster --first server-1", "status --cluster --wait")
	n.says("cluster-refused", "apply -f fatal.yaml --cluster")
	n.says("cluster-failed", "apply -f waived.yaml --cluster --first server-1", "rollback --cluster --only servers")
	n.says("cluster-waiting", "pause --cluster", "restart --cluster --first server-1", "resume --cluster")
}
