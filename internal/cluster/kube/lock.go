package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

const (
	leasesPath      = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases"
	leaseAnnotation = Manager + "/rollout"
)

// Lock is the cluster's one Lease. It has no duration: a lock that passes on when
// time runs out takes a cluster down one server after another.
type Lock struct {
	Holder string
	Since  time.Time
	Rollout
	// ResourceVersion is that of the Lease as it was read, or "" if there was none.
	ResourceVersion string

	lease coordinationv1.Lease
}

// Rollout is what the stewards tell each other. It is kept on the Lease, so that it changes with the holder in one update.
type Rollout struct {
	Halts  []Halt `json:"halts,omitempty"`
	Paused string `json:"paused,omitempty"` // who paused the cluster
	// WorkerHalts stop workers only.
	WorkerHalts []Halt  `json:"workerHalts,omitempty"`
	Workers     []Grant `json:"workers,omitempty"`

	unknown unknownFields
}

// Grant is a worker's turn. Servers wait for it only until its time is up.
type Grant struct {
	Node  string    `json:"node"`
	Turn  string    `json:"turn"`
	Until time.Time `json:"until"`

	unknown unknownFields
}

// Halt stops a policy that failed on one node from being tried on the others.
type Halt struct {
	Policy deploy.PolicyDigest `json:"policy"`
	Node   string              `json:"node"`
	Reason string              `json:"reason"`
	// Retried is set once someone has asked for another try. The node that failed then drops the halt.
	Retried bool `json:"retried,omitempty"`

	unknown unknownFields
}

// HaltOf returns the halt in force for a policy, if there is one.
func (r Rollout) HaltOf(policy deploy.PolicyDigest) (Halt, bool) {
	for _, halt := range r.Halts {
		if halt.Policy == policy && !halt.Retried {
			return halt, true
		}
	}
	return Halt{}, false
}

// Lock reads the lock. One that does not exist yet is free.
func (c *Client) Lock(ctx context.Context) (Lock, error) {
	lease, err := get[coordinationv1.Lease](ctx, c, call{path: leasesPath + "/" + Manager})
	if err != nil {
		return Lock{}, unlessMissing(err)
	}
	return lockOf(lease)
}

func lockOf(lease coordinationv1.Lease) (Lock, error) {
	lock := Lock{Holder: ptr.Deref(lease.Spec.HolderIdentity, ""), ResourceVersion: lease.ResourceVersion, lease: lease}
	if lease.Spec.AcquireTime != nil {
		lock.Since = lease.Spec.AcquireTime.Time
	}
	if text := lease.Annotations[leaseAnnotation]; text != "" {
		if err := json.Unmarshal([]byte(text), &lock.Rollout); err != nil {
			return Lock{}, fmt.Errorf("annotation %s of Lease kube-system/%s is damaged; remove it: %w", leaseAnnotation, Manager, err)
		}
	}
	return lock, nil
}

var errNoLeases = errors.New("the API server has Leases turned off; give --force, on one server at a time")

// SaveLock writes a lock that Lock returned. IsConflict says whether it failed because another write came first.
func (c *Client) SaveLock(ctx context.Context, lock Lock) error {
	lease, idle := leaseOf(lock)
	switch {
	case idle && lease.UID == "":
		return nil
	case idle: // a lock with nothing to say leaves nothing in the cluster
		unchanged := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &lease.UID, ResourceVersion: &lease.ResourceVersion}}
		return c.send(ctx, call{verb: http.MethodDelete, path: leasesPath + "/" + Manager, body: unchanged})
	case lease.UID == "":
		err := c.send(ctx, call{verb: http.MethodPost, path: leasesPath, body: lease})
		if apierrors.IsNotFound(err) {
			return errNoLeases
		}
		return err
	}
	return c.send(ctx, call{verb: http.MethodPut, path: leasesPath + "/" + Manager, body: lease})
}

// leaseOf changes only what this release knows of the Lease. It is idle if no release has anything on it.
func leaseOf(lock Lock) (lease coordinationv1.Lease, idle bool) {
	lease = *lock.lease.DeepCopy()
	lease.Name = Manager
	lease.Spec.HolderIdentity, lease.Spec.AcquireTime = nil, nil
	if lock.Holder != "" {
		lease.Spec.HolderIdentity = &lock.Holder
		lease.Spec.AcquireTime = &metav1.MicroTime{Time: lock.Since}
	}
	rollout := jsonText(&lock.Rollout)
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, leaseAnnotation, rollout)

	idle = lock.Holder == "" && rollout == "{}"
	for key := range lease.Annotations {
		ofLaterRelease := key != leaseAnnotation && strings.HasPrefix(key, Manager+"/")
		idle = idle && !ofLaterRelease
	}
	return lease, idle
}

// LockStore reads and writes the lock.
type LockStore interface {
	Lock(ctx context.Context) (Lock, error)
	SaveLock(ctx context.Context, lock Lock) error
}

// UpdateLock reads, changes and saves the lock, again if another write comes in between.
func UpdateLock(ctx context.Context, c LockStore, change func(*Lock) error) error {
	const attempts = 10
	for attempt := 1; ; attempt++ {
		lock, err := c.Lock(ctx)
		if err != nil {
			return err
		}
		if err := change(&lock); err != nil {
			return err
		}
		if err := c.SaveLock(ctx, lock); !IsOvertaken(err) || attempt == attempts {
			return err
		}
	}
}

// IsOvertaken reports whether a write failed only because someone changed, made or deleted the object after it was read.
func IsOvertaken(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err)
}

// IsNotFound reports whether the API server has said that there is no such object.
func IsNotFound(err error) bool { return apierrors.IsNotFound(err) }

// unknownFields is a JSON object of the fields that a later release wrote and this one has no name for, or "".
// Releases mix during an upgrade, so whoever updates the Lease must write them back.
type unknownFields string

// decodeKeeping decodes an object into known, and returns the fields that encoding it again would lose.
func decodeKeeping[T any](data []byte, known *T) (unknownFields, error) {
	var fields map[string]json.RawMessage
	if err := errors.Join(json.Unmarshal(data, known), json.Unmarshal(data, &fields)); err != nil {
		return "", err
	}
	for field := range reflect.TypeFor[T]().Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		delete(fields, name)
	}
	if len(fields) == 0 {
		return "", nil
	}
	rest, err := json.Marshal(fields)
	return unknownFields(rest), err
}

func encodeWith[T any](known T, unknown unknownFields) ([]byte, error) {
	data, err := json.Marshal(known)
	if err != nil || unknown == "" {
		return data, err
	}
	var fields map[string]json.RawMessage
	if err := errors.Join(json.Unmarshal([]byte(unknown), &fields), json.Unmarshal(data, &fields)); err != nil {
		return nil, err
	}
	return json.Marshal(fields)
}

// These have the same fields and no methods, so that encoding one does not call itself.
type (
	plainRollout Rollout
	plainHalt    Halt
	plainGrant   Grant
)

// MarshalJSON implements json.Marshaler.
func (r Rollout) MarshalJSON() ([]byte, error) { return encodeWith(plainRollout(r), r.unknown) }

// UnmarshalJSON implements json.Unmarshaler.
func (r *Rollout) UnmarshalJSON(data []byte) (err error) {
	r.unknown, err = decodeKeeping(data, (*plainRollout)(r))
	return err
}

// MarshalJSON implements json.Marshaler.
func (h Halt) MarshalJSON() ([]byte, error) { return encodeWith(plainHalt(h), h.unknown) }

// UnmarshalJSON implements json.Unmarshaler.
func (h *Halt) UnmarshalJSON(data []byte) (err error) {
	h.unknown, err = decodeKeeping(data, (*plainHalt)(h))
	return err
}

// MarshalJSON implements json.Marshaler.
func (g Grant) MarshalJSON() ([]byte, error) { return encodeWith(plainGrant(g), g.unknown) }

// UnmarshalJSON implements json.Unmarshaler.
func (g *Grant) UnmarshalJSON(data []byte) (err error) {
	g.unknown, err = decodeKeeping(data, (*plainGrant)(g))
	return err
}
