package change

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

var (
	errNoAnswer = errors.New("the API server does not answer")
	errWebhook  = apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("denied by the webhook guard.example.test"))
	errConflict = apierrors.NewConflict(schema.GroupResource{}, "", errors.New("the object has been modified"))
)

// apiObjects is what the cluster stores. Reports and the rollout are kept as JSON, so that no two stewards share memory.
type apiObjects struct {
	world      *world
	version    int
	lease      kube.Lock
	rollout    []byte
	nodes      map[string]*nodeObject
	namespaces map[string]kube.Namespace
	rules      map[string]storedRule
	workloads  []kube.Workload
	events     []string

	restores     []string
	parcel       *kube.Parcel
	parcelDigest string
	traffic      *traffic

	// afterApply, if set, is a webhook that changes a namespace as the steward writes it.
	afterApply func(namespace string)

	leaseWrites, nodeWrites, namespaceWrites, ruleWrites int
}

type nodeObject struct {
	version                        string
	report, answer                 []byte
	queued                         bool
	unmanaged                      bool
	rollCall                       kube.RollCall
	isDeleted                      bool
	request                        []byte
	isForged, lacksRoot, toldReady bool
}

func newAPIObjects(w *world) *apiObjects {
	api := &apiObjects{world: w, nodes: map[string]*nodeObject{}, namespaces: map[string]kube.Namespace{}, rules: map[string]storedRule{}}
	for _, name := range []string{"kube-system", "test"} {
		api.addNamespace(name)
	}
	return api
}

func (a *apiObjects) addNamespace(name string) {
	a.namespaces[name] = kube.Namespace{Name: name, UID: types.UID(name + "-uid"), Version: a.changed(), Fields: deploy.Fields{}, Owned: deploy.Fields{}}
}

// editNamespace is an update by another manager. A nil value removes the field.
func (a *apiObjects) editNamespace(name, manager, key string, value *string) {
	namespace := copyOfNamespace(a.namespaces[name])
	if present, isSet := namespace.Fields[key]; isSet == (value != nil) && (value == nil || present == *value) {
		return
	}
	dropField(namespace, key)
	if value != nil {
		namespace.Fields[key], namespace.Owners[key] = *value, manager
	}
	namespace.Version = a.changed()
	a.namespaces[name] = namespace
}

func copyOfNamespace(namespace kube.Namespace) kube.Namespace {
	owners := map[string]string{}
	maps.Copy(owners, namespace.Owners)
	namespace.Fields, namespace.Owned, namespace.Owners = maps.Clone(namespace.Fields), maps.Clone(namespace.Owned), owners
	return namespace
}

func dropField(namespace kube.Namespace, key string) {
	delete(namespace.Fields, key)
	delete(namespace.Owned, key)
	delete(namespace.Owners, key)
}

// changed wakes the servers' daemons, as their watches would, and returns a new resource version.
func (a *apiObjects) changed() string {
	for _, server := range a.world.servers {
		server.wake()
	}
	a.version++
	return fmt.Sprint(a.version)
}

func (a *apiObjects) lock() kube.Lock {
	lock := a.lease
	lock.Rollout = kube.Rollout{}
	_ = json.Unmarshal(a.rollout, &lock.Rollout)
	return lock
}

func (a *apiObjects) node(m *machine) kube.Node {
	object := a.nodes[m.name]
	node := kube.Node{
		Name: m.name, UID: "uid", APIServer: m.isServer, Etcd: m.isServer, Ready: m.hasStarted(), Address: m.name, ResourceVersion: object.version,
	}
	_ = json.Unmarshal(object.report, &node.Report)
	if node.RollCall = object.rollCall; object.unmanaged {
		node.Report, node.Unmanaged = nil, node.Report
		node.Unmanaged.Unmanaged = true
	}
	_ = json.Unmarshal(object.request, &node.Request)
	node.IsAskedByRoot = !object.lacksRoot
	if object.isForged {
		node.Distrust = "it is not signed"
	}
	_ = json.Unmarshal(object.answer, &node.Answer)
	return node
}

func encoded(value any) []byte {
	data, _ := json.Marshal(value)
	return data
}

// A connection is one machine's way to the cluster: its own API server, and the peers that it knows of.
type connection struct {
	*apiObjects
	from  *machine
	peers []string
}

func (c connection) call(kind effectKind, what string, happen func() error) error {
	return c.world.do(effect{c.from, kind, what}, func() error {
		answers := func(server *machine) bool {
			known := server == c.from || !c.from.isServer || slices.Contains(c.peers, server.name+":6443")
			return known && server.hasStarted() && !server.isDoomed()
		}
		if !slices.ContainsFunc(c.world.servers, answers) {
			return errNoAnswer
		}
		if c.traffic != nil {
			c.traffic.requests++
		}
		return happen()
	})
}

func read[T any](c connection, what string, get func() T) (result T, err error) {
	err = c.call(apiRead, what, func() error {
		result = get()
		if c.traffic != nil {
			c.traffic.add(encoded(result))
		}
		return nil
	})
	return result, err
}

func (c connection) Lock(context.Context) (kube.Lock, error) { return read(c, "Lease", c.lock) }

func (c connection) Cluster(ctx context.Context, _ string, isServer bool) (*kube.Cluster, error) {
	cluster := &kube.Cluster{}
	if isServer {
		var err error
		if cluster.Lock, err = c.Lock(ctx); err != nil {
			return nil, err
		}
	}
	return read(c, "Nodes and namespaces", func() *kube.Cluster {
		cluster.Self = c.node(c.from)
		if isServer {
			cluster.Namespaces = maps.Clone(c.namespaces)
			cluster.Rules, cluster.Servers = c.storedRules(), c.servers()
		}
		return cluster
	})
}

func (a *apiObjects) servers() (servers []kube.Node) {
	for _, server := range a.world.servers {
		if !a.nodes[server.name].isDeleted {
			servers = append(servers, a.node(server))
		}
	}
	return servers
}

func (c connection) Servers(context.Context) ([]kube.Node, error) {
	return read(c, "servers", c.servers)
}

func (c connection) Namespace(_ context.Context, name string) (kube.Namespace, error) {
	return read(c, "namespace", func() kube.Namespace { return c.namespaces[name] })
}

func (c connection) Pods(_ context.Context, namespace string, visit func(kube.Workload)) error {
	for _, workload := range c.workloads {
		if strings.HasPrefix(workload.Name, "Pod/") && (namespace == "" || namespace == workload.Namespace) {
			visit(workload)
		}
	}
	return nil
}

func (c connection) SaveLock(_ context.Context, lock kube.Lock) error {
	return c.call(leaseWrite, "holder "+lock.Holder, func() error {
		if lock.ResourceVersion != c.lease.ResourceVersion {
			return errConflict
		}
		c.world.note("%s: the Lease is %q %s", c.from.name, lock.Holder, encoded(lock.Rollout))
		c.lease, c.rollout = lock, encoded(lock.Rollout)
		c.lease.ResourceVersion = c.changed()
		c.leaseWrites++
		c.traffic.add(c.rollout)
		c.world.checkPublished("the Lease", c.rollout)
		return nil
	})
}

func (c connection) Node(_ context.Context, name string) (kube.Node, error) {
	if c.nodes[name].isDeleted {
		return kube.Node{}, apierrors.NewNotFound(schema.GroupResource{}, name)
	}
	return read(c, "Node", func() kube.Node { return c.node(c.world.named(name)) })
}

func (c connection) ServerReady(_ context.Context, server kube.Node) error {
	i := slices.IndexFunc(c.world.servers, func(m *machine) bool { return m.name == server.Name })
	m := c.world.servers[i]
	servesAllTheSame := m.hasStarted() && m.ailment == kubeletIsDown
	if !m.isHealthy() && !servesAllTheSame {
		return errNoAnswer
	}
	return nil
}

func (c connection) QueuedWorkers(context.Context) ([]kube.Node, error) {
	return read(c, "workers", func() (queued []kube.Node) {
		for _, worker := range c.world.workers {
			if c.nodes[worker.name].queued {
				queued = append(queued, c.node(worker))
			}
		}
		return queued
	})
}

func (c connection) CountWorkers(context.Context) (int, error) { return len(c.world.workers), nil }

func (c connection) FailClosedWebhooks(context.Context) ([]string, error) { return nil, nil }

func (c connection) Publish(_ context.Context, name string, update kube.Publication) error {
	report := encoded(update.Report)
	return c.call(nodeWrite, fmt.Sprintf("%s %.200s", name, report), func() error {
		c.world.checkPublished("a report", report)
		c.traffic.add(report)
		object := c.nodes[name]
		object.report, object.queued, object.version = report, update.Queued, c.changed()
		object.unmanaged = update.Report != nil && update.Report.Unmanaged
		c.nodeWrites++
		if update.Report == nil {
			object.request = nil
		}
		if update.DropAnswer {
			object.answer = nil
		}
		return nil
	})
}

func (c connection) Reply(_ context.Context, worker kube.Node, answer *kube.Answer) error {
	return c.call(nodeWrite, fmt.Sprintf("%s %s", worker.Name, encoded(answer)), func() error {
		object := c.nodes[worker.Name]
		if object.version != worker.ResourceVersion {
			return errConflict
		}
		object.answer, object.version = encoded(answer), c.changed()
		c.nodeWrites++
		i := slices.IndexFunc(c.world.workers, func(m *machine) bool { return m.name == worker.Name })
		c.world.workers[i].wake()
		return nil
	})
}

func (c connection) Own(_ context.Context, namespace kube.Namespace, fields deploy.Fields) error {
	return c.applyFields(namespace, fields, nil, false)
}

func (c connection) Reclaim(_ context.Context, namespace kube.Namespace, fields deploy.Fields, strays []string) (deploy.Fields, error) {
	err := c.applyFields(namespace, fields, strays, true)
	return c.namespaces[namespace.Name].Fields, err
}

func (c connection) GiveBack(_ context.Context, seen kube.Namespace, fields deploy.Fields, manager string) (kube.Namespace, error) {
	err := c.call(namespaceWrite, fmt.Sprint(seen.Name, fields), func() error {
		if c.namespaces[seen.Name].Version != seen.Version {
			return errConflict
		}
		for key, value := range fields {
			c.editNamespace(seen.Name, manager, key, &value)
		}
		return nil
	})
	return c.namespaces[seen.Name], err
}

// IsUnchanged cannot tell one workload from another, so it holds until the last one is gone.
func (c connection) IsUnchanged(context.Context, kube.Source) bool { return len(c.workloads) > 0 }

func (c connection) applyFields(seen kube.Namespace, fields deploy.Fields, strays []string, force bool) error {
	return c.call(namespaceWrite, fmt.Sprint(seen.Name, fields), func() error {
		namespace := copyOfNamespace(c.namespaces[seen.Name])
		if namespace.Version != seen.Version {
			return errConflict
		}
		for key := range namespace.Fields {
			isOnlyOurs := namespace.Owned.Has(key) && namespace.Owners[key] == ""
			isTaken := fields.Has(key) && fields[key] != namespace.Fields[key] && !isOnlyOurs
			if isTaken && !force {
				return errConflict
			}
			if isOnlyOurs || isTaken || slices.Contains(strays, key) {
				dropField(namespace, key)
			}
		}
		maps.Copy(namespace.Fields, fields)
		namespace.Owned, namespace.Version = maps.Clone(fields), c.changed()
		c.namespaces[namespace.Name] = namespace
		c.namespaceWrites++
		c.world.checkObjectWrite(c.from)
		if c.afterApply != nil {
			c.afterApply(namespace.Name)
		}
		return nil
	})
}

func (c connection) AnnounceRestore(_ context.Context, _ string, namespace kube.Namespace, message string) error {
	c.restores = append(c.restores, namespace.Name+": "+message)
	return nil
}

func (c connection) Workloads(_ context.Context, visit func(kube.Workload)) error {
	workloads, err := read(c, "workloads", func() []kube.Workload { return c.workloads })
	for _, workload := range workloads {
		visit(workload)
	}
	return err
}

func (c connection) Announce(_ context.Context, node kube.Node, reason, _ string, _ bool) error {
	c.events = append(c.events, node.Name+" "+reason)
	return nil
}

func (connection) AnyNode(context.Context, string) (bool, error)                 { return true, nil }
func (connection) GrantUpdatePSA(context.Context, []string) error                { return nil }
func (connection) UnscheduledPods(context.Context, string) ([]corev1.Pod, error) { return nil, nil }
func (connection) DeletePod(context.Context, corev1.Pod) error                   { return nil }
func (connection) Close()                                                        {}
