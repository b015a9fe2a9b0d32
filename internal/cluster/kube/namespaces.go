package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// Namespace is as much of a namespace as the steward needs.
type Namespace struct {
	Name        string
	UID         types.UID
	Version     string
	Terminating bool
	Fields      deploy.Fields
	// Owned are the Fields that the steward applied. Owners names another manager for each field that has one.
	Owned  deploy.Fields
	Owners map[string]string
	// IsReady says that it has the ReadyLabel, and OwnsReady that the steward has set that.
	IsReady, OwnsReady bool
}

// IsForeign reports whether a field is set, and not by the steward alone.
func (n Namespace) IsForeign(key string) bool {
	return n.Fields.Has(key) && (!n.Owned.Has(key) || n.Owners[key] != "")
}

// IsLabel reports whether one of a namespace's Fields is a label. Any other is an annotation.
func IsLabel(key string) bool { return strings.HasPrefix(key, deploy.SecurityPrefix) }

func namespaceOf(meta metav1.ObjectMeta) Namespace {
	namespace := Namespace{
		Name: meta.Name, UID: meta.UID, Version: meta.ResourceVersion, Terminating: meta.DeletionTimestamp != nil,
		Fields: deploy.Fields{}, Owned: deploy.Fields{}, Owners: map[string]string{},
	}
	_, namespace.IsReady = meta.Labels[deploy.ReadyLabel]
	for key, value := range meta.Labels {
		if IsLabel(key) {
			namespace.Fields[key] = value
		}
	}
	for _, key := range []string{deploy.SelectorAnnotation, deploy.LabelledAnnotation, deploy.DisplacedAnnotation} {
		if value, annotated := meta.Annotations[key]; annotated {
			namespace.Fields[key] = value
		}
	}
	for _, managed := range meta.ManagedFields {
		keys := managedKeys(managed)
		namespace.OwnsReady = namespace.OwnsReady || managed.Manager == Manager && keys.Has("f:"+deploy.ReadyLabel)
		// To the API server, an update in the steward's name is another manager's.
		isOurs := managed.Manager == Manager && managed.Operation == metav1.ManagedFieldsOperationApply
		for key, value := range namespace.Fields {
			if manages := keys.Has("f:" + key); manages && isOurs {
				namespace.Owned[key] = value
			} else if manages {
				namespace.Owners[key] = managed.Manager
			}
		}
	}
	return namespace
}

func managedKeys(managed metav1.ManagedFieldsEntry) sets.Set[string] {
	var tree struct {
		Metadata struct {
			Labels      sets.Set[string] `json:"f:labels"`
			Annotations sets.Set[string] `json:"f:annotations"`
		} `json:"f:metadata"`
	}
	if raw, err := json.Marshal(managed.FieldsV1); err != nil || json.Unmarshal(raw, &tree) != nil {
		return nil
	}
	return tree.Metadata.Labels.Union(tree.Metadata.Annotations)
}

// Namespaces returns all namespaces, by name.
func (c *Client) Namespaces(ctx context.Context) (map[string]Namespace, error) {
	namespaces := map[string]Namespace{}
	err := list(ctx, c, call{path: "/api/v1/namespaces", accept: metadataOnly}, func(item *metav1.PartialObjectMetadata) {
		namespaces[item.Name] = namespaceOf(item.ObjectMeta)
	})
	return namespaces, err
}

// Namespace reads one namespace.
func (c *Client) Namespace(ctx context.Context, name string) (Namespace, error) {
	item, err := get[metav1.PartialObjectMetadata](ctx, c, call{path: "/api/v1/namespaces/" + name, accept: objectMetadataOnly})
	return namespaceOf(item.ObjectMeta), err
}

// MarkReady sets or removes a namespace's ReadyLabel. It fails for another namespace that has taken the name since.
// It is an update and no apply, so that an apply of the steward's fields, by this release or an earlier one, leaves the label.
func (c *Client) MarkReady(ctx context.Context, namespace Namespace, isReady bool) error {
	var value *string
	if isReady {
		value = new("true")
	}
	patch := metadataPatch{UID: namespace.UID, Labels: map[string]*string{deploy.ReadyLabel: value}}
	return c.send(ctx, mergePatch("/api/v1/namespaces/"+namespace.Name, patch))
}

// Own makes these the steward's fields of a namespace, by server-side apply, and so drops any others
// that it had. It takes over nothing, and fails if the namespace changed after it was read.
func (c *Client) Own(ctx context.Context, namespace Namespace, fields deploy.Fields) error {
	return c.send(ctx, applyFields(namespace, fields))
}

// Reclaim is like Own, but it takes the fields over from whoever has them, and first removes some labels of theirs.
// It returns the fields that were stored, which a webhook may have changed.
func (c *Client) Reclaim(ctx context.Context, namespace Namespace, fields deploy.Fields, strayLabels []string) (deploy.Fields, error) {
	var stored metav1.PartialObjectMetadata
	apply := applyFields(namespace, fields)
	if len(strayLabels) > 0 {
		// An apply cannot remove what is someone else's.
		patch := metadataPatch{Version: namespace.Version, Labels: map[string]*string{}}
		for _, label := range strayLabels {
			patch.Labels[label] = nil
		}
		if _, err := c.do(ctx, mergePatch(apply.path, patch), &stored); err != nil {
			return nil, err
		}
		namespace.Version = stored.ResourceVersion
		apply, stored = applyFields(namespace, fields), metav1.PartialObjectMetadata{}
	}
	apply.query.Set("force", "true")
	_, err := c.do(ctx, apply, &stored)
	return namespaceOf(stored.ObjectMeta).Fields, err
}

// GiveBack sets fields in another manager's name, so that they are no longer the steward's. It returns the namespace as it is then.
func (c *Client) GiveBack(ctx context.Context, namespace Namespace, fields deploy.Fields, manager string) (Namespace, error) {
	update := mergePatch("/api/v1/namespaces/"+namespace.Name, metadataOf(namespace, fields))
	update.query = url.Values{"fieldManager": {cmp.Or(manager, Manager)}}
	var stored metav1.PartialObjectMetadata
	_, err := c.do(ctx, update, &stored)
	return namespaceOf(stored.ObjectMeta), err
}

// metadataOf has each field as the label or the annotation that it is. It is refused if the namespace has changed since it was read.
func metadataOf(namespace Namespace, fields deploy.Fields) metav1.ObjectMeta {
	meta := metav1.ObjectMeta{ResourceVersion: namespace.Version}
	for key, value := range fields {
		if IsLabel(key) {
			metav1.SetMetaDataLabel(&meta, key, value)
		} else {
			metav1.SetMetaDataAnnotation(&meta, key, value)
		}
	}
	return meta
}

// SetFields is a merge patch that gives a namespace some fields.
func SetFields(fields deploy.Fields) json.RawMessage {
	patch, _ := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: metadataOf(Namespace{}, fields)}) // Text always marshals.
	return patch
}

func applyFields(namespace Namespace, fields deploy.Fields) call {
	object := metav1.PartialObjectMetadata{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Namespace"},
		ObjectMeta: metadataOf(namespace, fields),
	}
	// Without the uid, applying to a namespace that is gone would create it.
	object.Name, object.UID = namespace.Name, namespace.UID
	return applyCall("/api/v1/namespaces/"+namespace.Name, object)
}

func applyCall[T any](path string, object T) call {
	return call{verb: http.MethodPatch, path: path, query: url.Values{"fieldManager": {Manager}}, contentType: string(types.ApplyPatchType), body: object}
}
