package scenario_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/lab/internal/rig"
)

const (
	// auditOfStewards leaves out the lab's own user, as which the simulated workers write.
	auditOfStewards = "apiVersion: audit.k8s.io/v1\nkind: Policy\nomitStages: [RequestReceived]\nrules:\n" +
		"- {level: None, users: [lab]}\n- {level: Metadata, userGroups: ['system:masters', 'system:nodes']}\n"
	// keepsNodesReady spares the simulated workers a kubelet's heartbeat, and has a pod network for each.
	keepsNodesReady = "audit-policy-file: /etc/audit.yaml\nkube-controller-manager-arg: [node-monitor-grace-period=24h, node-cidr-mask-size=27]\n"
	workersAtOnce   = 10
)

// BenchmarkManyWorkers has one real server and one real worker. The other workers are Nodes whose reports the benchmark writes.
func BenchmarkManyWorkers(b *testing.B) {
	l := up(b, rig.Options{
		Servers: 1, Workers: 1,
		ConfigOf: map[string]string{"server-1": keepsNodesReady},
		Files:    map[string]string{"/etc/audit.yaml": auditOfStewards},
	})
	c := crowd{server: l.server(1), worker: node{Node: l.Node("worker-1"), t: b}}
	measure(b, func(report *figures) {
		alone := c.server.timesOfStatus()
		var perWorker []float64
		for _, size := range []int{125, 250, 500} {
			c.growTo(size)
			calls := c.server.callsDuring(c.rollOut)
			perWorker = append(perWorker, float64(calls.ofServer)/float64(size))
			figure := fmt.Sprintf("server: %d, or %.1f for each worker; the real worker: %d", calls.ofServer, perWorker[len(perWorker)-1], calls.ofWorker)
			report.add(fmt.Sprintf("API requests of a rollout, %d workers", size), figure, "", "", noTarget)
		}
		growth := perWorker[2] / perWorker[0]
		report.add("requests for each worker, 500 against 125", fmt.Sprintf("%.2f times", growth), "", "about 1", metIf(growth < 1.25))

		crowded := c.server.timesOfStatus()
		report.add("status --cluster, 500 workers", crowded.in("ms"), "one worker: "+alone.in("ms"), "2 s", metIf(slices.Max(crowded) <= 2000))

		// This is longer than the daemon's five minutes between rescans.
		idle := c.server.callsDuring(func() { time.Sleep(6 * time.Minute) })
		report.add("writes in 6 idle minutes", fmt.Sprintf("%d, of %d requests", idle.writes, idle.ofServer+idle.ofWorker), "", "0", metIf(idle.writes == 0))
	})
}

func (n node) timesOfStatus() (took samples) {
	for range 20 {
		began := time.Now()
		n.sh("rke2-steward status --cluster")
		took = append(took, float64(time.Since(began).Milliseconds()))
	}
	return took
}

// crowd is the cluster of the benchmark.
type crowd struct {
	server, worker node
	simulated      []string
}

// growTo adds Nodes that are Ready, and about as large as real ones, most of which is their list of images.
func (c *crowd) growTo(size int) {
	images := slices.Repeat([]string{fmt.Sprintf(`{"names":["registry.example.test/app@sha256:%064d","registry.example.test/app:1"],"sizeBytes":1}`, 0)}, 50)
	for len(c.simulated) < size {
		name := fmt.Sprintf("simulated-%03d", len(c.simulated))
		c.send(http.MethodPost, "", fmt.Sprintf(`{"metadata":{"name":%q},"status":{"conditions":[{"type":"Ready","status":"True"}],"images":[%s]}}`, name, strings.Join(images, ",")))
		c.simulated = append(c.simulated, name)
	}
}

func (c *crowd) send(method, path, body string) string {
	code, answer, err := c.server.api.Send(method, "/api/v1/nodes"+path, body)
	must(c.server.t, err)
	if code >= http.StatusBadRequest {
		c.server.t.Fatal(answer)
	}
	return answer
}

// publish writes a report as a worker's daemon does. A worker is queued while it asks for a turn or has one.
func (c *crowd) publish(name string, report kube.Report) {
	report.Daemon = kube.DaemonRunning
	text, err := json.Marshal(report)
	must(c.server.t, err)
	queued, answer := `""`, ""
	if report.Turn == "" {
		queued, answer = "null", `,"rke2-steward/answer":null`
	}
	c.send(http.MethodPatch, "/"+name, fmt.Sprintf(`{"metadata":{"labels":{"rke2-steward/queued":%s},"annotations":{"rke2-steward/report":%q%s}}}`, queued, text, answer))
}

// rollOut changes the registries. Every worker asks for its turn at once, and a simulated one ends its turn at the second look.
func (c *crowd) rollOut() {
	t := c.server.t
	policy := fmt.Sprintf("restart: {maxUnavailable: %d}\nregistries:\n  mirrors: {docker.io: {endpoint: ['https://cache-%d.example.test']}}\n", workersAtOnce, len(c.simulated))
	c.server.save(policy)
	c.server.sh("rke2-steward apply")
	var status struct{ Policy deploy.PolicyDigest }
	must(t, json.Unmarshal([]byte(c.server.status().raw), &status))
	turn := fmt.Sprint("turn-", len(c.simulated))

	c.worker.save(policy)
	states := map[string]string{}
	for _, name := range c.simulated {
		c.publish(name, kube.Report{Policy: status.Policy, State: "waiting", Turn: turn})
		states[name] = "waiting"
	}
	must(t, rig.Every(t.Context(), time.Second, 20*time.Minute, func() error {
		turns := c.turnsGiven()
		if len(turns) > workersAtOnce {
			t.Fatalf("%d workers have a turn", len(turns))
		}
		for _, name := range turns {
			switch states[name] {
			case "waiting":
				c.publish(name, kube.Report{Policy: status.Policy, State: "changing", Turn: turn})
				states[name] = "changing"
			case "changing":
				c.publish(name, kube.Report{Policy: status.Policy, Live: status.Policy, State: "live"})
				delete(states, name)
			}
		}
		if len(states) > 0 {
			return fmt.Errorf("%d workers are left", len(states))
		}
		return nil
	}))
	c.worker.await("live")
	c.server.eventuallyLacks("kubectl get lease -n kube-system rke2-steward -o yaml --ignore-not-found", "until")
}

// turnsGiven names the workers whose answer says that it is their turn.
func (c *crowd) turnsGiven() (names []string) {
	var list struct {
		Items []struct {
			Metadata struct {
				Name        string
				Annotations map[string]string
			}
		}
	}
	must(c.server.t, json.Unmarshal([]byte(c.send(http.MethodGet, "?labelSelector=rke2-steward/queued", "")), &list))
	for _, item := range list.Items {
		if strings.Contains(item.Metadata.Annotations["rke2-steward/answer"], `"until"`) {
			names = append(names, item.Metadata.Name)
		}
	}
	return names
}

type apiCalls struct{ ofServer, ofWorker, writes int }

// callsDuring counts the stewards' requests in the API server's audit log. A dry run stores nothing, and so is no write.
func (n node) callsDuring(do func()) (calls apiCalls) {
	began := time.Now()
	do()
	log, err := os.ReadFile(n.Disk("/var/lib/rancher/rke2/server/logs/audit.log"))
	must(n.t, err)
	for line := range strings.Lines(string(log)) {
		var event struct {
			Verb, RequestURI, UserAgent, Stage string
			RequestReceivedTimestamp           time.Time
			User                               struct{ Username string }
		}
		isCounted := json.Unmarshal([]byte(line), &event) == nil && event.UserAgent == kube.Manager && event.RequestReceivedTimestamp.After(began)
		isEndOfWatch := event.Verb == "watch" && event.Stage == "ResponseComplete"
		if !isCounted || isEndOfWatch {
			continue
		}
		if event.User.Username == "system:node:worker-1" {
			calls.ofWorker++
		} else {
			calls.ofServer++
		}
		if !slices.Contains([]string{"get", "list", "watch"}, event.Verb) && !strings.Contains(event.RequestURI, "dryRun") {
			calls.writes++
		}
	}
	return calls
}
