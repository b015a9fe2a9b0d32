package twin

import (
	"context"
	"net/http"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/format/authn"
)

// ofAPIServer are the exercises that need no other component.
var ofAPIServer = []Exercise{
	{Name: "tokens", Otherwise: "a service account's token does not log in", Check: tokenLogsIn},
	{
		Name: "token-mounts", Otherwise: "pods get no token of their service account",
		Check: admittedPod(func(spec yamldoc.Node) bool { return len(spec.Get("volumes").Items) > 0 }),
	},
	{
		Name: "tolerations", Otherwise: "pods are evicted the moment their node is not ready, or cannot be reached",
		Check: admittedPod(outlastsLossOfNode),
	},
	{
		Name: "name-in-pods", Otherwise: "pods that ask for " + nameInPods + " get a certificate that they do not trust",
		Check: func(ctx context.Context, admin *kube.Client) error {
			return verifiesServer(ctx, admin.Trusting(nameInPods, nil))
		},
	},
	{Name: "orphaning", Otherwise: "`kubectl delete --cascade=orphan` deletes what it should leave", Check: orphans},
}

func tokenLogsIn(ctx context.Context, admin *kube.Client) error {
	issued, err := admin.Send(ctx, http.MethodPost, core+"/serviceaccounts/probe/token", "{spec: {}}")
	if err != nil {
		return err
	}
	account := admin.WithToken(issued.Get("status", "token").Text)
	defer account.Close()
	return account.Touch(ctx, "/api")
}

// admittedPod is a Check of what admission makes of a pod's spec.
func admittedPod(holds func(spec yamldoc.Node) bool) Check {
	return func(ctx context.Context, admin *kube.Client) error {
		admitted, err := admin.Send(ctx, http.MethodPost, core+"/pods?dryRun=All", pod("admitted"))
		if err == nil && !holds(admitted.Get("spec")) {
			return finalError{errNotSo}
		}
		return err
	}
}

func outlastsLossOfNode(spec yamldoc.Node) bool {
	for _, taint := range []string{corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable} {
		tolerates := func(toleration yamldoc.Node) bool {
			seconds, isLimited := toleration.Get("tolerationSeconds").Value().(int)
			isOfTaint := toleration.Get("key").Text == taint || toleration.Get("key").Text == ""
			return isOfTaint && (!isLimited || seconds > 0)
		}
		if !slices.ContainsFunc(spec.Get("tolerations").Items, tolerates) {
			return false
		}
	}
	return true
}

// orphans looks for the finalizer that keeps an owner until its dependents have been let go.
func orphans(ctx context.Context, admin *kube.Client) error {
	deleted, err := admin.Send(ctx, http.MethodDelete, core+"/serviceaccounts/probe?dryRun=All&propagationPolicy=Orphan", "")
	if err == nil && len(deleted.Get("metadata", "finalizers").Items) == 0 {
		return finalError{errNotSo}
	}
	return err
}

// stableAPIs are served by every release from 1.25 on.
const stableAPIs = `admissionregistration.k8s.io/v1 apiextensions.k8s.io/v1 apiregistration.k8s.io/v1 apps/v1
	authentication.k8s.io/v1 authorization.k8s.io/v1 autoscaling/v1 autoscaling/v2 batch/v1 certificates.k8s.io/v1
	coordination.k8s.io/v1 discovery.k8s.io/v1 events.k8s.io/v1 networking.k8s.io/v1 node.k8s.io/v1 policy/v1
	rbac.authorization.k8s.io/v1 scheduling.k8s.io/v1 storage.k8s.io/v1`

func servedAPIs() []Exercise {
	var exercises []Exercise
	for api := range strings.FieldsSeq(stableAPIs) {
		isServed := func(ctx context.Context, admin *kube.Client) error {
			err := admin.Touch(ctx, "/apis/"+api)
			if apierrors.IsNotFound(err) {
				return finalError{errNotSo}
			}
			return err
		}
		exercises = append(exercises, Exercise{Name: api, Otherwise: "the API " + api + " is not served", Check: isServed})
	}
	return exercises
}

const flagAuthorization = "authorization-mode"

var protections = []Exercise{
	{
		Name: "anonymous", Kind: Protection, Flag: authn.FlagAnonymous, Otherwise: "a request with no credentials is let in",
		Check: func(ctx context.Context, admin *kube.Client) error {
			nobody := admin.Anonymous()
			defer nobody.Close()
			return refused(nobody.Touch(ctx, "/version"))
		},
	},
	{
		Name: "no-rights", Kind: Protection, Flag: flagAuthorization, Otherwise: "a user with no rights may list Secrets",
		Check: func(ctx context.Context, admin *kube.Client) error {
			return refused(admin.ActingAs("nobody").Touch(ctx, "/api/v1/secrets"))
		},
	},
	{
		Name: "other-nodes", Kind: Protection, Flag: flagAuthorization, Plugin: admission.NodeRestriction,
		Otherwise: "a kubelet may change another node",
		Check: func(ctx context.Context, admin *kube.Client) error {
			kubelet := admin.ActingAs("system:node:other", user.NodesGroup)
			_, err := kubelet.Send(ctx, http.MethodPatch, nodes+"/"+Node+"?dryRun=All", `{metadata: {labels: {taken: over}}}`)
			return refused(err)
		},
	},
	{
		Name: "system-namespace", Kind: Protection, Plugin: "NamespaceLifecycle", Otherwise: "kube-system may be deleted",
		Check: func(ctx context.Context, admin *kube.Client) error {
			_, err := admin.Send(ctx, http.MethodDelete, "/api/v1/namespaces/kube-system?dryRun=All", "")
			return refused(err)
		},
	},
}

// refused takes the error of a request that should be refused. Any other error than a refusal shows nothing.
func refused(err error) error {
	switch {
	case err == nil:
		return finalError{errNotSo}
	case apierrors.IsUnauthorized(err), apierrors.IsForbidden(err):
		return nil
	}
	return err
}
