package impact

import (
	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/cluster/rules"
	"github.com/rke2-steward/rke2-steward/internal/format/images"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/policy/section/ownrules"
)

// imageRefusals returns a function that gives the finding for a workload whose image only the new rules refuse, or nil.
func (c Change) imageRefusals() func(kube.Workload) *finding.Finding {
	before, after := c.Before.Images.Judge(), c.After.Images.Judge()
	return func(workload kube.Workload) *finding.Finding {
		if rules.IsOfSystem(workload.Namespace, workload.Pod) {
			return nil
		}
		for _, image := range rules.ImagesOf(&workload.Pod.Spec) {
			objection := after(image)
			if objection == "" || before(image) != "" {
				continue
			}
			fix := "give the image a version or a digest"
			if objection == images.NotAllowed {
				image, fix = images.FullName(image), "take the image from an allowed place, or add its prefix to images.allow"
			}
			refused := finding.WouldRefuse.At(finding.In(policy.Path), "namespace %s: %s would be refused: the image %s %s", workload.Namespace, workload.Shown(), image, objection)
			return new(refused.About(ownrules.ImagesSubject).So("Its running pods stay, and no new one starts.").Do("%s", fix))
		}
		return nil
	}
}
