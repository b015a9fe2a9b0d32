package objects

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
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
}

// ErrUndone is for an update that has no lasting effect.
var ErrUndone = errors.New("the API server accepts the update, and a webhook or a controller then undoes it")

// Apply makes the changes, all that it can, and returns those that it has made. servers is as for Compare.
func Apply(ctx context.Context, client Writer, changes []Change, servers []admission.Selectors) ([]Change, error) {
	var made []Change
	var errs []error
	for _, change := range changes {
		err := write(ctx, client, change)
		if err == nil {
			made = append(made, change)
		}
		selector := change.Fields.Selector()
		liftsDefault := selector != nil && *selector == "" && change.Namespace.Fields.Selector() == nil
		if err == nil && liftsDefault {
			err = rescue(ctx, client, change.Namespace.Name, servers)
		}
		if err != nil && change.Grant == nil {
			err = fmt.Errorf("namespace %s: %s%w", change.Namespace.Name, explain(err), err)
		}
		errs = append(errs, err)
	}
	return made, errors.Join(errs...)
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
