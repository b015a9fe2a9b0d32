package prove

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"math/big"
	"net"

	"github.com/rke2-steward/rke2-steward/internal/format/registries"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

const fatalEntry = `level=fatal msg="bad token"`

func rke2IsDown(f *fake) {
	f.Service.State = "activating"
	f.Service.PID = 0
	f.journal = []string{fatalEntry}
}

func kubeletExited(words string) func(*fake) {
	return func(f *fake) {
		delete(f.processes, rke2.Kubelet)
		f.files[kubeletLog] = "Error: " + words + "\n"
	}
}

// then does several things to a node, in their order.
func then(steps ...func(*fake)) func(*fake) {
	return func(f *fake) {
		for _, step := range steps {
			step(f)
		}
	}
}

func stopped(name rke2.Program) func(*fake) { return func(f *fake) { delete(f.processes, name) } }

func crashed(name rke2.Program, words string) func(*fake) {
	return func(f *fake) { f.crashes(name, words) }
}

func sick(port string) func(*fake) { return func(f *fake) { f.sickPort = port } }

func configured(text string) func(*fake) { return func(f *fake) { f.config += text + "\n" } }

func oldManifest(name rke2.Program) func(*fake) {
	return func(f *fake) { f.written[name] = f.ago(600) }
}

func noManifest(name rke2.Program) func(*fake) { return func(f *fake) { delete(f.manifests, name) } }

func noCluster(f *fake) {
	f.Cluster = nil
	f.ClusterErr = errors.New("connection refused")
}

func noCertificates(f *fake) {
	f.dialErr = errors.New("cannot read server-ca.crt")
	f.Cluster = nil
	f.ClusterErr = f.dialErr
}

func nodeIsNotReady(f *fake) { f.Cluster.Self.Ready = false }

func hasMirror(f *fake) {
	config, _ := registries.Parse("registries.yaml", []byte("mirrors: {docker.io: {endpoint: ['https://mirror.test']}}"))
	f.Expect.Registries = config.Endpoints()
	f.files[hostsFile] = "[host.\"https://mirror.test/v2\"]\ncapabilities = [\"pull\"]\n"
}

const hostsFile = dataDir + "/agent/etc/containerd/certs.d/docker.io/hosts.toml"

var startCases = map[string]exerciseCases{
	"unit-survives": {rke2.Server, asItIs, []trialCase{
		{"it runs", asItIs, Passed, ""},
		{"systemd does not answer", func(f *fake) { f.ServiceErr = errors.New("no D-Bus") }, Pending, "no D-Bus"},
		{"it has exited once", rke2IsDown, Pending, "RKE2 is not running: bad token"},
		{"it has left no error", then(rke2IsDown, func(f *fake) { f.journal = nil }), Pending, "see `journalctl -u rke2-server"},
		{"it was ended while healthy", then(rke2IsDown, (*fake).wasHealthy), Pending, "systemd is starting RKE2 again"},
		{"it has exited three times", then(rke2IsDown, func(f *fake) { f.Service.Restarts = 3 }), Failed, "RKE2 exits at every start: bad token"},
		{"systemd has given up", then(rke2IsDown, func(f *fake) { f.Service.GaveUp = true }), Failed, "systemd has given up starting RKE2: bad token"},
	}},
	"kubelet-accepts": {rke2.Worker, kubeletExited("unknown flag: --x"), []trialCase{
		{"it exits on a flag", asItIs, Failed, "the kubelet exited: unknown flag: --x"},
		{"it runs all the same", func(f *fake) { f.runs(rke2.Kubelet, f.ago(1)) }, Passed, ""},
		{"the error is of an earlier start", oldManifest(rke2.Kubelet), Passed, ""},
		{"it exits on anything else", kubeletExited("no room"), Failed, "the kubelet exited: no room"},
		{"it exits after an ordinary error line", kubeletLogged(klogError+`"Failed to begin" err="reserved too much"`, klogInfo+"bye"), Failed, "reserved too much"},
		{"the next one is just starting", then(kubeletLogged(klogError+"no stats yet"), func(f *fake) { f.written[rke2.Kubelet] = f.ago(0) }), Passed, ""},
		{"its runtime is not up yet", kubeletExited("validate service connection: no socket"), Passed, ""},
		{"its process is hidden", func(f *fake) { f.notFound[rke2.Kubelet] = rke2.ErrHidden }, Passed, ""},
		{"this start was healthy", (*fake).wasHealthy, Passed, ""},
	}},
	"etcd-survives": {rke2.EtcdOnly, asItIs, []trialCase{
		{"it runs", asItIs, Passed, ""},
		{"it has not started yet", stopped(rke2.Etcd), Passed, ""},
		{"its port is taken", crashed(rke2.Etcd, "address already in use"), Passed, ""},
		{"it exits on its settings", crashed(rke2.Etcd, "bad heartbeat"), Failed, "etcd exited: bad heartbeat"},
	}},
	"manifest-rewritten": {rke2.Server, func(f *fake) { f.Expect.AdmissionFile = admissionFile }, []trialCase{
		{"it names the file", asItIs, Passed, "RKE2 has written a manifest that names " + admissionFile},
		{"no file is expected", func(f *fake) { f.Expect.AdmissionFile = "" }, Passed, ""},
		{"there is none", noManifest(rke2.KubeAPIServer), Pending, "RKE2 has not written the API server's manifest yet"},
		{"it is of the last start", then(rke2IsDown, oldManifest(rke2.KubeAPIServer)), Pending, "has not written the API server's manifest yet"},
		{"it names another file", func(f *fake) { f.Expect.AdmissionFile = "/new.yaml" }, Wrong, "RKE2 gave the API server " + admissionFile + ", not /new.yaml"},
		{"it lacks a flag", func(f *fake) { f.Expect.Args = []string{"--event-ttl=2h"} }, Wrong, "RKE2 did not give the API server event-ttl=2h"},
	}},
	"api-server-runs": {rke2.Server, asItIs, []trialCase{
		{"it runs", asItIs, Passed, ""},
		{"it has not started yet", stopped(rke2.KubeAPIServer), Pending, "the API server is not running"},
		{"its process is hidden", func(f *fake) {
			f.logs(rke2.KubeAPIServer, "Error: bad flag")
			f.notFound[rke2.KubeAPIServer] = rke2.ErrHidden
		}, Pending, "hidepid"},
		{"its port is taken", crashed(rke2.KubeAPIServer, "address already in use"), Pending, "exited, and will be started again: address already in use"},
		{"it exits on its settings", crashed(rke2.KubeAPIServer, "bad flag"), Failed, "the API server exited: bad flag"},
		{"it has just exited, and runs again", restartedAfter(rke2.KubeAPIServer, "Error: bad flag"), Failed, "the API server exited: bad flag"},
		{"its port was taken, and it runs now", restartedAfter(rke2.KubeAPIServer, "Error: address already in use"), Passed, ""},
		{"the one that runs has logged an error", func(f *fake) { f.logs(rke2.KubeAPIServer, "Error: of a client") }, Passed, ""},
		{"it exits on a manifest that RKE2 has kept", then(oldManifest(rke2.KubeAPIServer), crashed(rke2.KubeAPIServer, "bad flag")), Failed, "exited: bad flag"},
	}},
	"api-server-ready": {rke2.Server, asItIs, []trialCase{
		{"it is ready", asItIs, Passed, "the API server is ready"},
		{"a check fails", func(f *fake) { f.api.notReady = "etcd" }, Pending, "is not ready: etcd"},
		{"there are no certificates", noCertificates, Pending, "cannot read server-ca.crt"},
		{"they have gone since the cluster was read", func(f *fake) { f.dialErr = errors.New("cannot read client-admin.crt") }, Pending, "cannot read client-admin.crt"},
	}},
	"unit-active": {rke2.Worker, asItIs, []trialCase{
		{"it is active", asItIs, Passed, rke2.AgentUnit + " is active"},
		{"it is starting", rke2IsDown, Pending, rke2.AgentUnit + " is still activating"},
	}},
	"same-cluster": {rke2.Server, asItIs, []trialCase{
		{"it is the same", func(f *fake) { f.Before.Cluster = "cluster-1" }, Passed, ""},
		{"none was known before", asItIs, Passed, ""},
		{"it cannot be read", noCluster, Pending, "connection refused"},
		{"it is another", func(f *fake) { f.Before.Cluster = "cluster-0" }, Wrong, "serves another cluster than before"},
	}},
	"node-ready": {rke2.Worker, asItIs, []trialCase{
		{"it is Ready", asItIs, Passed, "the Node is Ready"},
		{"it is not", nodeIsNotReady, Pending, "the Node is not Ready"},
	}},
	"registries-written": {rke2.Worker, hasMirror, []trialCase{
		{"the file names the mirror", asItIs, Passed, "containerd's hosts.toml for docker.io is as the policy says"},
		{"the policy has no registries", func(f *fake) { f.Expect.Registries = nil }, Passed, ""},
		{"the file is missing", func(f *fake) { delete(f.files, hostsFile) }, Wrong, "RKE2 has not written " + hostsFile},
		{"the file names no mirror", func(f *fake) { f.files[hostsFile] = "" }, Wrong, "does not name mirror.test"},
		{"the login is missing", func(f *fake) { f.Expect.Registries[0].Login = true }, Wrong, "config.toml has no login for mirror.test"},
	}},
	"new-api-server-answers": {rke2.Server, asItIs, []trialCase{
		{"it answers", asItIs, Passed, "the API server that answers runs that manifest"},
		{"it has just ended", stopped(rke2.KubeAPIServer), Pending, "no process runs the manifest"},
		{"the old one runs too", func(f *fake) { f.hasRival = true }, Pending, "an earlier API server is still running"},
		{"the old one answers", func(f *fake) { f.api.started = f.ago(12) }, Pending, "is not the one that runs the manifest"},
		{"it has no metrics", func(f *fake) { f.api.downOn = "/metrics" }, Pending, "shutting down"},
	}},
}

func schedulerWasDown(uid string) func(*fake) {
	return func(f *fake) {
		delete(f.processes, rke2.Scheduler)
		f.Before.Down = map[rke2.Program]string{rke2.Scheduler: uid}
	}
}

func supervisorIsDown(f *fake) { f.supervisorErr = errors.New("no supervisor") }

// deafKubeletSeenAt has a kubelet that started ten seconds ago, on a node that was found healthy so many seconds ago.
func deafKubeletSeenAt(seconds int) func(*fake) {
	return func(f *fake) {
		f.deafPort = "10248"
		f.runs(rke2.Kubelet, f.ago(10))
		f.wasHealthy()
		f.State.Inputs.Taken = f.ago(seconds)
	}
}

var componentCases = map[string]exerciseCases{
	"kubelet-healthy": {rke2.Worker, asItIs, []trialCase{
		{"it is healthy", asItIs, Passed, "the kubelet is healthy"},
		{"it does not run", stopped(rke2.Kubelet), Pending, "the kubelet is not running"},
		{"its check fails", sick("10248"), Pending, "the kubelet is not healthy: 500 from http://127.0.0.1:10248/healthz"},
		{"another process has its port", func(f *fake) { f.deafPort = "10248" }, Pending, "the kubelet is not healthy: it does not listen on port 10248"},
		{"its check is off", kubeletRunsWith("--healthz-port=0"), Passed, "the kubelet is healthy"},
		{"its check is off, and the Node is not Ready", then(kubeletRunsWith("--healthz-port=0"), nodeIsNotReady), Pending, "the Node is not Ready"},
		{"an edit of its port is pending", then(configured("kubelet-arg: [healthz-port=10300]"), sick("10300")), Passed, "the kubelet is healthy"},
		{"a file names another port", func(f *fake) {
			f.deafPort = "10248"
			f.files[dataDir+"/agent/etc/kubelet.conf.d/50-site.conf"] = "healthzPort: 10300"
		}, Passed, "the kubelet is healthy"},
		{"its port is elsewhere, and it was seen healthy", deafKubeletSeenAt(5), Passed, "the kubelet is healthy"},
		{"it has lost its port in a start of its own", deafKubeletSeenAt(15), Pending, "it does not listen on port 10248"},
	}},
	"etcd-healthy": {rke2.Server, asItIs, []trialCase{
		{"it is healthy", asItIs, Passed, "the etcd member is healthy"},
		{"it does not run", stopped(rke2.Etcd), Pending, "etcd is not running"},
		{"its check fails", sick("2381"), Pending, "this node's etcd member is not healthy: 500 from http://127.0.0.1:2381/health"},
		{"its port was moved", then(sick("2381"), configured("etcd-arg: [listen-metrics-urls=x]")), Passed, ""},
	}},
	"auxiliaries-healthy": {rke2.Server, asItIs, []trialCase{
		{"all are healthy", asItIs, Passed, "the controller manager is healthy\nthe scheduler is healthy\nkube-proxy is healthy"},
		{"a check is off", func(f *fake) { f.start(rke2.ControllerManager, "--secure-port=0") }, Passed, "the controller manager is running"},
		{"one is not where the kubelet probes it", func(f *fake) {
			f.start(rke2.Scheduler, "--secure-port=10300")
			f.deafPort = "10259"
		}, Failed, "the kubelet probes the scheduler at localhost:10259, where it does not listen"},
		{"one exits once it leads", restartedAfter(rke2.ControllerManager, klogError+`"Error starting controllers" err="no PEM"`), Failed, "no PEM"},
		{"a check fails", sick("10259"), Pending, "the scheduler is not healthy: 500 from https://127.0.0.1:10259/healthz"},
		{"a manifest is missing", noManifest(rke2.Scheduler), Pending, "RKE2 has not written the manifest of the scheduler yet"},
		{"an old manifest lacks a new flag", then(oldManifest(rke2.Scheduler), func(f *fake) {
			f.Expect.ComponentArgs = map[rke2.Program][]string{rke2.Scheduler: {"--v=2"}}
		}), Pending, "RKE2 has not written the manifest of the scheduler yet"},
		{"one exits on an old manifest", then(oldManifest(rke2.Scheduler), crashed(rke2.Scheduler, "bad flag")), Pending, "will be started again: bad flag"},
		{"one exits on a new manifest", crashed(rke2.Scheduler, "bad flag"), Failed, "the scheduler exited: bad flag"},
		{"one was down before", schedulerWasDown("uid-of-kube-scheduler"), Inconclusive, "the scheduler is down, as it was before the change"},
		{"one was down with another manifest", schedulerWasDown("earlier"), Pending, "the scheduler is not running"},
	}},
	"kube-proxy-is-back": {rke2.Worker, noManifest(rke2.KubeProxy), []trialCase{
		{"its manifest is there", func(f *fake) { f.start(rke2.KubeProxy, "--v=1") }, Passed, ""},
		{"the servers have turned it off", func(f *fake) { f.wantsKubeProxy = false }, Passed, "the servers have turned kube-proxy off"},
		{"the servers ask for it", asItIs, Pending, "the servers ask for kube-proxy, and RKE2 has not written its manifest"},
		{"the servers have asked since the start", (*fake).wasHealthy, Inconclusive, "run `rke2-steward restart`"},
		{"the servers do not answer", supervisorIsDown, Inconclusive, "whether the servers have turned it off (no supervisor)"},
		{"the servers did answer at the start", then(supervisorIsDown, (*fake).wasHealthy), Passed, ""},
	}},
}

// blockGives puts a flag in the steward's block, after the operator's config, and expects it of the component.
func blockGives(name rke2.Program, flag string) func(*fake) {
	return func(f *fake) {
		f.config += fmt.Sprintf("# BEGIN rke2-steward\n%s+:\n- %s\n# END rke2-steward\n", rke2.ComponentNamed(name).ArgKey, flag)
		f.Expect.ComponentArgs = map[rke2.Program][]string{name: {"--" + flag}}
	}
}

func startedWith(name rke2.Program, args ...string) func(*fake) {
	return func(f *fake) { f.start(name, args...) }
}

// bareScheduler is a process with no flags. Its manifest is 20 s old.
func bareScheduler(secondsOld int) func(*fake) {
	return func(f *fake) { f.runs(rke2.Scheduler, f.ago(secondsOld)) }
}

func etcdConfigHas(line string) func(*fake) {
	return func(f *fake) { f.files["/var/lib/rancher/rke2/server/db/etcd/config"] = line + "\n" }
}

func servesNames(name, address string) func(*fake) {
	return func(f *fake) {
		key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
		template := &x509.Certificate{SerialNumber: big.NewInt(1), DNSNames: []string{name}, IPAddresses: []net.IP{net.ParseIP(address)}}
		der, _ := x509.CreateCertificate(nil, template, template, key.Public(), key)
		text := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
		f.files["/var/lib/rancher/rke2/server/tls/serving-kube-apiserver.crt"] = string(text)
	}
}

var flagCases = map[string]exerciseCases{
	"api-server-has-flags": {rke2.Server, func(f *fake) { f.Expect.Args = []string{"--event-ttl=2h"} }, []trialCase{
		{"it has them", startedWith(rke2.KubeAPIServer, "--event-ttl=2h"), Passed, "it was started with the policy's flags"},
		{"the policy has none", func(f *fake) { f.Expect.Args = nil }, Passed, ""},
		{"one is spelled with an underscore", func(f *fake) {
			f.Expect.Args = []string{"--event_ttl=2h"}
			f.start(rke2.KubeAPIServer, "--event_ttl=2h")
		}, Passed, "it was started with the policy's flags"},
		{"a later spelling has the same value", startedWith(rke2.KubeAPIServer, "--event-ttl=2h", "--event_ttl=2h"), Passed, "it was started with"},
		{"it has just ended", stopped(rke2.KubeAPIServer), Pending, "no process runs the manifest"},
		{"it lacks one", asItIs, Wrong, "the API server runs without event-ttl=2h"},
		{"a later value overrides one", startedWith(rke2.KubeAPIServer, "--event-ttl=2h", "--event-ttl=1h"), Wrong, "runs with event-ttl=1h, not event-ttl=2h"},
	}},
	"kubelet-has-flags": {rke2.Worker, blockGives(rke2.Kubelet, "max-pods=60"), []trialCase{
		{"it has them", startedWith(rke2.Kubelet, "--max-pods=110", "--max-pods=60"), Passed, "the kubelet was started with the policy's flags"},
		{"the flag is the operator's", func(f *fake) { f.config = "kubelet-arg: [max-pods=60]\n" }, Passed, ""},
		{"it is down", stopped(rke2.Kubelet), Pending, "the kubelet is not running"},
		{"it lacks one", asItIs, Wrong, "the kubelet runs without max-pods=60"},
		{"a later value overrides one", startedWith(rke2.Kubelet, "--max-pods=60", "--max-pods=1"), Wrong, "runs with max-pods=1, not max-pods=60"},
	}},
	"etcd-has-settings": {rke2.Server, blockGives(rke2.Etcd, "heartbeat-interval=400"), []trialCase{
		{"it has them", etcdConfigHas("heartbeat-interval: 400"), Passed, "etcd was started with the policy's settings"},
		{"the policy has none", func(f *fake) { f.config = "" }, Passed, ""},
		{"its files are of the last start", then(etcdConfigHas("name: a"), oldManifest(rke2.Etcd)), Pending, "has not written the manifest"},
		{"it had them before this start", then(etcdConfigHas("heartbeat-interval: 400"), oldManifest(rke2.Etcd)), Passed, "etcd was started with"},
		{"it is down", then(etcdConfigHas("heartbeat-interval: 400"), stopped(rke2.Etcd)), Pending, "etcd is not running"},
		{"its file lacks one", etcdConfigHas("name: a"), Wrong, "RKE2 has not given etcd heartbeat-interval=400"},
		{"its file has another value", etcdConfigHas("heartbeat-interval: 500"), Inconclusive, "another value than heartbeat-interval=400"},
	}},
	"certificate-has-names": {rke2.Server, func(f *fake) {
		f.Expect.Names = []string{"api.example.test", "192.0.2.7"}
	}, []trialCase{
		{"it has them", servesNames("api.example.test", "192.0.2.7"), Passed, "the API server's certificate has the policy's names"},
		{"the policy has none", func(f *fake) { f.Expect.Names = nil }, Passed, ""},
		{"it lacks one", servesNames("api.example.test", "192.0.2.8"), Inconclusive, "lacks the name 192.0.2.7"},
	}},
	"auxiliaries-have-flags": {rke2.Server, blockGives(rke2.Scheduler, "kube-api-qps=80"), []trialCase{
		{"it has them", startedWith(rke2.Scheduler, "--kube-api-qps=80"), Passed, "the scheduler was started with the policy's flags"},
		{"an earlier value does not count", startedWith(rke2.Scheduler, "--kube-api-qps=1", "--kube-api-qps=80"), Passed, "the scheduler was started with"},
		{"kube-proxy has them", then(func(f *fake) { f.config = "" }, blockGives(rke2.KubeProxy, "v=2"), startedWith(rke2.KubeProxy, "--v=2")), Passed, "kube-proxy was started with"},
		{"the flag is the operator's", func(f *fake) { f.config = "kube-scheduler-arg: [kube-api-qps=80]\n" }, Passed, ""},
		{"the flag is not loaded yet", func(f *fake) { f.Expect.ComponentArgs = nil }, Passed, ""},
		{"it is down", stopped(rke2.Scheduler), Passed, ""},
		{"the old process still runs", then(startedWith(rke2.Scheduler, "--kube-api-qps=80"), bareScheduler(600)), Pending, "the scheduler runs without kube-api-qps=80"},
		{"a new process lacks one", then(startedWith(rke2.Scheduler, "--kube-api-qps=80"), bareScheduler(10)), Wrong, "the scheduler runs without kube-api-qps=80"},
		{"the manifest lacks one too", bareScheduler(600), Wrong, "the scheduler runs without kube-api-qps=80"},
		{"a later value overrides one", startedWith(rke2.Scheduler, "--kube-api-qps=80", "--kube-api-qps=1"), Wrong, "the scheduler runs with kube-api-qps=1, not kube-api-qps=80"},
	}},
}
