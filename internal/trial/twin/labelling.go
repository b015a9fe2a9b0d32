package twin

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"

	registration "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// tryLabelling gives namespaces their fields and their mark, as the steward would. A rule that refused that would leave
// every new namespace without pods. It tries the cluster's namespaces, and a new one for each entry, but only one of those that are alike.
func (p preview) tryLabelling(ctx context.Context) error {
	const mostTried = 100
	if !p.matches("namespaces", registration.Update) {
		return nil
	}
	var examples []string
	for _, key := range slices.Sorted(maps.Keys(p.Objects.ByKey())) {
		examples = append(examples, deploy.Pattern(key).Example())
	}
	tried := sets.New[string]()
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(p.namespaces)), examples) {
		meta, fields := p.namespaces[name], p.Objects.For(name)
		likeness := fmt.Sprint(slices.Sorted(maps.Keys(meta.Labels)), slices.Sorted(maps.Keys(meta.Annotations)), fields)
		if len(fields) == 0 || tried.Has(likeness) || len(tried) >= mostTried {
			continue
		}
		tried.Insert(likeness)
		if err := p.label(ctx, name, fields); err != nil {
			return err
		}
	}
	return nil
}

func (p preview) label(ctx context.Context, name string, fields deploy.Fields) error {
	live, exists := p.namespaces[name]
	bare := metav1.ObjectMeta{Name: name, Labels: maps.Clone(live.Labels), Annotations: maps.Clone(live.Annotations)}
	isOfSteward := func(key, _ string) bool { return fields.Has(key) || key == deploy.ReadyLabel }
	maps.DeleteFunc(bare.Labels, isOfSteward)
	maps.DeleteFunc(bare.Annotations, isOfSteward)
	ofCreation, err := p.putNamespace(ctx, bare)
	if err != nil {
		return err
	}

	patches := [][]byte{kube.SetFields(fields)}
	if p.Objects.Covers(name) {
		patches = append(patches, fmt.Appendf(nil, `{"metadata": {"labels": {%q: "true"}}}`, deploy.ReadyLabel))
	}
	for _, patch := range patches {
		warnings, err := p.admin.Write(ctx, http.MethodPatch, "/api/v1/namespaces/"+name, patch, kube.ForReal)
		if err != nil {
			return err
		}
		// A made-up namespace may lack what a rule asks of every new one. No such namespace would be there to label.
		if !exists {
			warnings = slices.DeleteFunc(warnings, sets.New(ofCreation...).Has)
		}
		p.mustPass("the steward's labelling of namespace "+name, warnings)
	}
	return nil
}
