package objects

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/rke2-steward/rke2-steward/internal/admission"
	"github.com/rke2-steward/rke2-steward/internal/kube"
)

// Apply makes the changes, all that it can. servers is as for Compare.
func Apply(ctx context.Context, client *kube.Client, changes []Change, servers []admission.Selectors) error {
	var errs []error
	for _, change := range changes {
		err := client.Own(ctx, change.Namespace, change.Fields)
		if selector := change.Fields.Selector(); err == nil && selector != nil && *selector == "" && change.Namespace.Fields.Selector() == nil {
			err = rescue(ctx, client, change.Namespace.Name, servers)
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("namespace %s: %w", change.Namespace.Name, err))
		}
	}
	return errors.Join(errs...)
}

// rescue deletes the pods that a default selector caught before their namespace was kept out of it, as
// happens to the CNI of a new cluster. Only pods that no node has taken, and that a controller makes again.
func rescue(ctx context.Context, client *kube.Client, namespace string, servers []admission.Selectors) error {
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
		if stranded(&pod, defaults) {
			if deleteErr := client.DeletePod(ctx, pod); !kube.Raced(deleteErr) {
				err = errors.Join(err, deleteErr)
			}
		}
	}
	return err
}

func stranded(pod *corev1.Pod, defaults []labels.Selector) bool {
	for _, selector := range defaults {
		if metav1.GetControllerOf(pod) != nil && selector.Matches(labels.Set(pod.Spec.NodeSelector)) {
			return true
		}
	}
	return false
}
