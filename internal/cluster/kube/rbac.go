package kube

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// UpdatePSAName is the name of the ClusterRole, and of its binding, that let service accounts past Rancher's webhook.
const UpdatePSAName = Manager + "-updatepsa"

const (
	rolePath       = "/apis/rbac.authorization.k8s.io/v1/clusterroles/" + UpdatePSAName
	bindingPath    = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/" + UpdatePSAName
	managedByLabel = "app.kubernetes.io/managed-by"
)

// UpdatePSA is who may set Pod Security labels by the steward's grant.
type UpdatePSA struct {
	Accounts []string // namespace/name, sorted
	Present  bool     // either object exists
	Foreign  bool     // and is someone else's
}

func (c *Client) updatePSA(ctx context.Context) (UpdatePSA, error) {
	role, roleErr := get[rbacv1.ClusterRole](ctx, c, call{path: rolePath})
	binding, bindingErr := get[rbacv1.ClusterRoleBinding](ctx, c, call{path: bindingPath})
	var grant UpdatePSA
	for _, meta := range []metav1.ObjectMeta{role.ObjectMeta, binding.ObjectMeta} {
		grant.Present = grant.Present || meta.UID != ""
		grant.Foreign = grant.Foreign || meta.UID != "" && meta.Labels[managedByLabel] != Manager
	}
	for _, subject := range binding.Subjects {
		if role.UID != "" {
			grant.Accounts = append(grant.Accounts, subject.Namespace+"/"+subject.Name)
		}
	}
	slices.Sort(grant.Accounts)
	return grant, errors.Join(unlessMissing(roleErr), unlessMissing(bindingErr))
}

func unlessMissing(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// GrantUpdatePSA binds the role to exactly these service accounts. With none, it removes the role and the binding.
func (c *Client) GrantUpdatePSA(ctx context.Context, accounts []string) error {
	if len(accounts) == 0 {
		return errors.Join(
			unlessMissing(c.send(ctx, call{verb: http.MethodDelete, path: bindingPath})),
			unlessMissing(c.send(ctx, call{verb: http.MethodDelete, path: rolePath})),
		)
	}
	meta := metav1.ObjectMeta{Name: UpdatePSAName, Labels: map[string]string{managedByLabel: Manager}}
	role := rbacv1.ClusterRole{
		TypeMeta: metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: "ClusterRole"}, ObjectMeta: meta,
		// No resourceNames: before Rancher v2.12, and for a namespace in no project, the review is cluster-wide.
		Rules: []rbacv1.PolicyRule{{APIGroups: []string{"management.cattle.io"}, Resources: []string{"projects"}, Verbs: []string{"updatepsa"}}},
	}
	binding := rbacv1.ClusterRoleBinding{
		TypeMeta: metav1.TypeMeta{APIVersion: role.APIVersion, Kind: "ClusterRoleBinding"}, ObjectMeta: meta,
		RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: role.Kind, Name: UpdatePSAName},
	}
	for _, account := range accounts {
		namespace, name, _ := strings.Cut(account, "/")
		binding.Subjects = append(binding.Subjects, rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: namespace, Name: name})
	}
	if err := c.send(ctx, applyCall(rolePath, role)); err != nil {
		return err
	}
	return c.send(ctx, applyCall(bindingPath, binding))
}
