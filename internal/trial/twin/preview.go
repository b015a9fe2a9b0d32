package twin

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	registration "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/cluster/rules"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
)

// preview is the live cluster's namespaces and workloads on their way through a twin.
type preview struct {
	*ruleTrial
	namespaces map[string]metav1.ObjectMeta
	// copied are the namespaces that the twin has, and hasPod the workloads of which a pod has been offered.
	copied, hasPod sets.Set[string]
}

func (t *ruleTrial) preview(ctx context.Context) error {
	namespaces, err := t.Live.NamespaceMetadata(ctx)
	if err != nil {
		return err
	}
	p := preview{ruleTrial: t, namespaces: namespaces, copied: sets.New[string](), hasPod: sets.New[string]()}
	if err := p.tryLabelling(ctx); err != nil {
		return err
	}
	// A pod has what admission has added to its template, so a template is offered only for a workload that has no pod.
	for _, kind := range append([]kube.WorkloadKind{kube.Pods}, kube.Controllers...) {
		if err := p.tryKind(ctx, kind); err != nil {
			return err
		}
	}
	slices.SortFunc(t.verdict.Refusals, func(a, b store.RuleEffect) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.What, b.What))
	})
	return nil
}

// matches reports whether some rule may be about an operation on a resource. The twin knows for certain.
func (t *ruleTrial) matches(resource string, operation registration.OperationType) bool {
	for _, rule := range t.Rules {
		for _, match := range rule.Spec.MatchConstraints.ResourceRules {
			hasOperation := slices.Contains(match.Operations, operation) || slices.Contains(match.Operations, registration.OperationAll)
			if hasOperation && sets.New(match.Resources...).HasAny(resource, resource+"/*", "*", "*/*") {
				return true
			}
		}
	}
	return false
}

func (t *ruleTrial) matchesWrites(resource string) bool {
	return t.matches(resource, registration.Create) || t.matches(resource, registration.Update)
}

func (p preview) copyNamespace(ctx context.Context, name string) error {
	if p.copied.Has(name) {
		return nil
	}
	meta := p.namespaces[name]
	meta.Name = name // It may be newer than the list.
	_, err := p.putNamespace(ctx, meta)
	return err
}

// putNamespace creates a namespace in the twin, or adds to one that every cluster has. It returns the warnings.
func (p preview) putNamespace(ctx context.Context, meta metav1.ObjectMeta) ([]string, error) {
	p.copied.Insert(meta.Name)
	object, _ := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: meta}) // Text always marshals.
	creator := p.admin.ActingAs(someone, previewers)
	warnings, err := creator.Write(ctx, http.MethodPost, "/api/v1/namespaces", object, kube.ForReal)
	if apierrors.IsAlreadyExists(err) {
		return creator.Write(ctx, http.MethodPatch, "/api/v1/namespaces/"+meta.Name, object, kube.ForReal)
	}
	return warnings, err
}

func (p preview) tryKind(ctx context.Context, kind kube.WorkloadKind) error {
	judgesKind, judgesPods := p.matchesWrites(kind.Resource()), p.matchesWrites(kube.Pods.Resource())
	if !judgesKind && !judgesPods {
		return nil
	}
	const atOnce = 4
	offers, offering := errgroup.WithContext(ctx)
	offers.SetLimit(atOnce)
	var copyErr error
	add := func(one workload) {
		if copyErr == nil {
			copyErr = p.copyNamespace(offering, one.namespace)
			offers.Go(func() error { return p.offer(offering, one) })
		}
	}
	listErr := p.Live.Manifests(offering, kind, func(name string, manifest json.RawMessage) {
		whole := workloadOf(kind, name, manifest)
		if judgesKind && kind != kube.Pods {
			add(whole)
		}
		if key := whole.namespace + "/" + name; judgesPods && whole.pod != nil && !p.hasPod.Has(key) {
			p.hasPod.Insert(key)
			add(whole.asPod())
		}
	})
	return cmp.Or(offers.Wait(), copyErr, listErr)
}

// offer creates a workload in the twin as whoever would in the cluster, and then updates it, if a rule is about updates.
func (p preview) offer(ctx context.Context, one workload) error {
	client := p.admin.ActingAs(one.creator, append(one.groups(), previewers)...)
	collection := one.kind.API + "/namespaces/" + one.namespace + "/" + one.kind.Resource()
	keeping := kube.Keeping(p.matches(one.kind.Resource(), registration.Update))

	var warnings []string
	err := retry(ctx, 20*time.Millisecond, func() (err error) {
		warnings, err = client.Write(ctx, http.MethodPost, collection, one.manifest, keeping)
		lacksNamespace := err != nil && strings.Contains(err.Error(), fmt.Sprintf("%q not found", one.namespace))
		if err != nil && !lacksNamespace {
			return finalError{err}
		}
		return err // The API server's cache is about to have that namespace.
	})
	if err == nil && keeping == kube.ForReal {
		var more []string
		more, err = client.Write(ctx, http.MethodPatch, collection+"/"+one.objectName, []byte(rules.Touch), kube.DryRun)
		warnings = append(warnings, more...)
	}
	if err != nil && !kube.Answered(err) {
		return err
	}
	if one.isOfSystem {
		p.mustPass(one.name+" in "+one.namespace+", which is part of the system", warnings)
	}
	p.note(one, p.failed(warnings), err)
	return nil
}

// note counts a workload. invalid is why the twin has not taken it, whatever the rules say.
func (p preview) note(one workload, failures []failure, invalid error) {
	const mostNamed = 50
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if invalid != nil {
		p.verdict.Skipped++
		return
	}
	p.verdict.Tried++
	for _, failure := range failures {
		rule, _ := rules.OwnName(failure.rule.Name)
		effect := store.RuleEffect{Rule: rule, Namespace: one.namespace, Workload: one.name, What: finding.Clip(failure.why, longestEffect), Denies: failure.rule.Refuses()}
		isAlike := func(other store.RuleEffect) bool { return other.Denies == effect.Denies }
		switch {
		case effect.Denies && one.isOfSystem, slices.Contains(p.verdict.Refusals, effect):
		case count(p.verdict.Refusals, isAlike) < mostNamed:
			p.verdict.Refusals = append(p.verdict.Refusals, effect)
		default:
			p.verdict.Unnamed++
		}
	}
}

func count[T any](items []T, counts func(T) bool) (total int) {
	for _, item := range items {
		if counts(item) {
			total++
		}
	}
	return total
}
