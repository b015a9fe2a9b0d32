package objects

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/cluster/rules"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// Writer is what Apply asks of the cluster.
type Writer interface {
	Own(ctx context.Context, namespace kube.Namespace, fields deploy.Fields) error
	Reclaim(ctx context.Context, namespace kube.Namespace, fields deploy.Fields, strayLabels []string) (deploy.Fields, error)
	GiveBack(ctx context.Context, namespace kube.Namespace, fields deploy.Fields, manager string) (kube.Namespace, error)
	GrantUpdatePSA(ctx context.Context, accounts []string) error
	UnscheduledPods(ctx context.Context, namespace string) ([]corev1.Pod, error)
	DeletePod(ctx context.Context, pod corev1.Pod) error
	MarkReady(ctx context.Context, namespace kube.Namespace, isReady bool) error
	WriteRule(ctx context.Context, rule deploy.Rule, stored kube.StoredRule) error
	DeleteRule(ctx context.Context, name string, stored kube.StoredRule) error
}

// Pauser lets some time pass.
type Pauser func(ctx context.Context, span time.Duration)

// ErrUndone is for an update that has no lasting effect.
var ErrUndone = errors.New("the API server accepts the update, and a webhook or a controller then undoes it")

const (
	// markDelay parts a namespace's mark from its fields. A pod that an API server began to judge before it had
	// seen the fields must reach the hold before that has seen the mark.
	markDelay = 400 * time.Millisecond
	// ruleDelay is longer than an API server takes to enforce a rule that has been written.
	ruleDelay = 2 * time.Second
)

// Apply makes the changes, all that it can, and returns those that it has made. servers is as for Compare.
// The order lets no pod in early, and holds none for nothing: fields, then marks, then rules, and last the removal of marks.
func Apply(ctx context.Context, client Writer, pause Pauser, changes []Change, servers []admission.Selectors) ([]Change, error) {
	w := writing{client: client, changes: changes, errs: make([]error, len(changes))}
	w.each(func(change Change) bool { return change.Rule == nil }, func(change Change) error { return writeFields(ctx, client, change, servers) })
	if w.has(Change.marks) {
		pause(ctx, markDelay)
		w.each(Change.marks, func(change Change) error { return client.MarkReady(ctx, change.Namespace, true) })
	}

	isOfRule := func(change Change) bool { return change.Rule != nil }
	w.each(isOfRule, func(change Change) error { return w.writeRule(ctx, change.Rule) })
	if w.has(isOfRule) {
		pause(ctx, ruleDelay)
	}
	stillHolds := w.hasFailed(func(change Change) bool { return change.Rule != nil && change.Rule.Name == rules.Hold })
	w.each(func(change Change) bool { return change.unmarks }, func(change Change) error {
		if stillHolds {
			return errWaits
		}
		return client.MarkReady(ctx, change.Namespace, false)
	})
	return w.result()
}

// errWaits is of a change that another one's failure has kept from being made. Only that failure is reported.
var errWaits = errors.New("it waits for another change")

// writing is some changes on their way. A change that has an error takes no further step.
type writing struct {
	client  Writer
	changes []Change
	errs    []error
}

func (w *writing) each(isDue func(Change) bool, step func(Change) error) {
	for i, change := range w.changes {
		if w.errs[i] == nil && isDue(change) {
			w.errs[i] = step(change)
		}
	}
}

func (w *writing) has(isDue func(Change) bool) bool {
	for i, change := range w.changes {
		if w.errs[i] == nil && isDue(change) {
			return true
		}
	}
	return false
}

func (w *writing) hasFailed(counts func(Change) bool) bool {
	for i, change := range w.changes {
		if w.errs[i] != nil && counts(change) {
			return true
		}
	}
	return false
}

func (w *writing) writeRule(ctx context.Context, change *RuleChange) error {
	switch {
	case change.Rule == nil:
		return w.client.DeleteRule(ctx, change.Name, change.Stored)
	case change.Name == rules.Hold && w.hasFailed(Change.marks):
		// Another server may have been faster with that namespace, and yet be far from marking it.
		return errWaits
	}
	return w.client.WriteRule(ctx, *change.Rule, change.Stored)
}

func (w *writing) result() (made []Change, err error) {
	var errs []error
	for i, change := range w.changes {
		switch err := w.errs[i]; {
		case err == nil:
			made = append(made, change)
		case errors.Is(err, errWaits):
		case change.Rule != nil:
			errs = append(errs, fmt.Errorf("ValidatingAdmissionPolicy %s: %w", change.Rule.Name, err))
		case change.Grant != nil:
			errs = append(errs, err)
		default:
			errs = append(errs, fmt.Errorf("namespace %s: %s%w", change.Namespace.Name, explain(err), err))
		}
	}
	return made, errors.Join(errs...)
}

func writeFields(ctx context.Context, client Writer, change Change, servers []admission.Selectors) error {
	if change.IsOfNamespace() && change.leavesFields() {
		return nil
	}
	if err := write(ctx, client, change); err != nil {
		return err
	}
	selector := change.Fields.Selector()
	liftsDefault := selector != nil && *selector == "" && change.Namespace.Fields.Selector() == nil
	if liftsDefault {
		return rescue(ctx, client, change.Namespace.Name, servers)
	}
	return nil
}

func write(ctx context.Context, client Writer, change Change) error {
	if change.Grant != nil {
		return client.GrantUpdatePSA(ctx, change.Grant.After)
	}
	namespace := change.Namespace
	if fields, manager := change.returned(); len(fields) > 0 {
		var err error
		if namespace, err = client.GiveBack(ctx, namespace, fields, manager); err != nil {
			return err
		}
	}
	if !change.Restores() {
		return client.Own(ctx, namespace, change.applied())
	}
	stored, err := client.Reclaim(ctx, namespace, change.applied(), change.strayLabels())
	isStillThere := func(drift Drift) bool {
		return stored.Has(drift.Key) != change.Fields.Has(drift.Key) || stored[drift.Key] != change.Fields[drift.Key]
	}
	if err == nil && slices.ContainsFunc(change.Drifts, isStillThere) {
		return ErrUndone
	}
	return err
}

// explain adds what Rancher's webhook leaves unsaid: its refusal may have no message at all.
func explain(err error) string {
	switch text := err.Error(); {
	case !strings.Contains(text, "rancher.cattle.io.namespaces"):
		return ""
	case strings.Contains(text, "failed calling webhook"):
		return "Rancher's webhook is down, and no namespace can be changed until it is back: "
	}
	return "Rancher's webhook asks for the verb updatepsa on projects.management.cattle.io, and finds that RKE2's administrator lacks it: "
}

// rescue deletes the pods that a default selector caught before their namespace was kept out of it, as
// happens to the CNI of a new cluster. Only pods that no node has taken, and that a controller makes again.
func rescue(ctx context.Context, client Writer, namespace string, servers []admission.Selectors) error {
	var defaults []labels.Selector
	for _, server := range servers {
		if given, err := server.Given(nil); err == nil && len(given) > 0 {
			defaults = append(defaults, given.AsSelector())
		}
	}
	if defaults == nil {
		return nil
	}
	pods, err := client.UnscheduledPods(ctx, namespace)
	for _, pod := range pods {
		wasCaught := func(selector labels.Selector) bool { return selector.Matches(labels.Set(pod.Spec.NodeSelector)) }
		if metav1.GetControllerOf(&pod) != nil && slices.ContainsFunc(defaults, wasCaught) {
			if deleteErr := client.DeletePod(ctx, pod); !kube.IsOvertaken(deleteErr) {
				err = errors.Join(err, deleteErr)
			}
		}
	}
	return err
}
