package change

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"math/big"
	"strconv"
	"sync"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/cluster/fleet"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy"
)

// Package kube tests the signatures and the encryption. Here a parcel is known by its number.

// servingPair is every machine's. A daemon reads it before it asks for a parcel.
var servingPair = sync.OnceValues(func() (certificate, key []byte) {
	private, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	template := &x509.Certificate{SerialNumber: big.NewInt(1), NotAfter: time.Date(2200, time.January, 1, 0, 0, 0, 0, time.UTC)}
	certificate, _ = x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	key, _ = x509.MarshalECPrivateKey(private)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: key})
})

func (m *machine) issueServingPair() {
	certificate, key := servingPair()
	m.disk.put("/var/lib/rancher/rke2/agent/serving-kubelet.crt", certificate)
	m.disk.put("/var/lib/rancher/rke2/agent/serving-kubelet.key", key)
}

func (c connection) Ship(_ context.Context, parcel kube.Parcel) (shipment kube.Shipment, err error) {
	err = c.call(parcelWrite, "the parcel", func() error {
		c.parcel, c.parcelDigest = &parcel, c.changed()
		shipment.Digest = c.parcelDigest
		c.traffic.add(parcel.Data)
		return nil
	})
	return shipment, err
}

func (c connection) Discard(context.Context) error {
	return c.call(parcelWrite, "no parcel", func() error {
		c.parcel = nil
		return nil
	})
}

func (connection) KeyFor(shipment kube.Shipment, _ kube.Node) (*store.ParcelKey, error) {
	return &store.ParcelKey{Digest: shipment.Digest}, nil
}

func (c connection) Receive(_ context.Context, named store.ParcelKey, _ *ecdsa.PrivateKey) (parcel kube.Parcel, err error) {
	err = c.call(apiRead, "the parcel", func() error {
		if c.parcel == nil || c.parcelDigest != named.Digest {
			return kube.ErrOtherParcel
		}
		parcel = *c.parcel
		c.traffic.add(parcel.Data)
		return nil
	})
	return parcel, err
}

func (c connection) NodesSince(_ context.Context, version string) (kube.NodeChanges, error) {
	if version != "" {
		c.world.pause(time.Second)
	}
	return read(c, "the Nodes' changes", func() kube.NodeChanges {
		changes := kube.NodeChanges{Version: strconv.Itoa(c.version)}
		since, _ := strconv.Atoi(version)
		for _, m := range c.world.machines {
			object := c.nodes[m.name]
			// Whether a Node is Ready is not stored here, so it is told as it is seen to change.
			if own, _ := strconv.Atoi(object.version); version == "" || own > since || object.toldReady != m.hasStarted() {
				changes.Changed = append(changes.Changed, c.node(m))
			}
			object.toldReady = m.hasStarted()
		}
		return changes
	})
}

// traffic counts the requests to the API, and the bytes of their bodies and answers. It counts only while it is not nil.
type traffic struct{ requests, bytes int }

func (t *traffic) add(body []byte) {
	if t != nil {
		t.bytes += len(body)
	}
}

// A delivery is `apply -f --cluster` as it was typed.
type delivery struct {
	text                                string
	accept, retry, overwrite, onlyPlans bool
	scope                               fleet.Scope
	patience                            time.Duration
}

func (m *machine) beginDelivering(typed delivery) *clusterCommand {
	w := m.world
	w.requests++
	id := store.RequestID(fmt.Sprint("R", w.requests))
	w.note("%s: delivers %+v", m.name, typed)
	return m.beginOnCluster("deliver", func(ctx context.Context, c *clusterCommand, all *fleet.Fleet) {
		engine := m.newEngine("request")
		node, err := engine.Observer.Files(ctx, nil)
		if c.err = err; err != nil {
			return
		}
		if typed.patience == 0 {
			typed.patience = time.Hour
		}
		asked, _ := policy.Decode("new.yaml", []byte(typed.text))
		c.request, _ = fleet.Compose(node, nil, store.Ask{Kind: store.Plan, By: "user test", Accept: typed.accept, Retry: typed.retry}, typed.patience)
		c.request.ID, c.request.Policy, c.request.Overwrite = id, asked.Digest(), typed.overwrite
		w.mayInstall[typed.text] = w.mayInstall[typed.text] || !typed.onlyPlans

		var installed *fleet.Summary
		all.Scope = typed.scope
		c.survey, installed, c.err = all.Deliver(ctx, fleet.Delivery{
			Request:   c.request,
			Parcel:    fleet.ParcelOf(node, observe.Draft{Name: "new.yaml", Data: []byte(typed.text)}),
			AtOnce:    asked.Restart.MaxUnavailable,
			OnlyPlans: typed.onlyPlans,
			Prepare: func() error {
				if !typed.retry {
					return nil
				}
				w.retried = true
				return engine.RetryEverywhere(ctx, asked.Digest())
			},
		})
		c.summary = c.survey.Summary
		if installed != nil {
			c.summary = *installed
		}
	})
}

func (m *machine) deliver(typed delivery) *clusterCommand { return m.beginDelivering(typed).await() }

// checkPolicyWrite holds the daemon to files that a person has delivered, or that the node has had. It must keep a copy of what it replaces.
func (w *world) checkPolicyWrite(m *machine, data []byte) {
	before := m.disk.text(policy.Path)
	w.hadFile[onMachine{m, before}] = true
	if w.running != m.daemon {
		return
	}
	if data != nil && !w.mayInstall[string(data)] && !w.hadFile[onMachine{m, string(data)}] {
		w.violate(2, "%s installs a file that nobody has delivered", m.name)
	}
	if !w.mayInstall[before] && before != "" && !m.disk.has(store.Dir+"/", before) {
		w.violate(1, "%s replaces the policy %q, and has saved no copy", m.name, before)
	}
}
