package prove

import (
	"context"
	"fmt"
	"slices"
	"strings"

	psa "k8s.io/pod-security-admission/api"

	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/format/audit"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// violationsKey is the annotation with which Pod Security marks an event.
const violationsKey = deploy.SecurityPrefix + psa.AuditViolationsAnnotationKey

// podsToAudit has a privileged pod for each audit level that the probed namespaces have.
func podsToAudit(s Subject) []probe {
	if slices.Contains(s.Expect.Security.Exempt["usernames"], s.user) {
		return nil
	}
	var pods []probe
	var levels []psa.LevelVersion
	for _, namespace := range slices.Concat(basicNamespaces(s), namedNamespaces(s)) {
		pod := probe{namespace: namespace, level: psa.LevelPrivileged}
		if level := pod.auditLevel(s); pod.violates(level) && !slices.Contains(levels, level) {
			pods, levels = append(pods, pod), append(levels, level)
		}
	}
	return pods
}

func (p probe) auditLevel(s Subject) psa.LevelVersion {
	return s.Expect.Security.In(p.namespace.Name, p.namespace.Fields).Audit
}

func (p probe) canary(s Subject) *canary {
	return &canary{
		name:    p.String(),
		request: audit.Request{Verb: "create", Resource: "pods", Namespace: p.namespace.Name},
		send: func(ctx context.Context, client *kube.Client) error {
			_, _, err := client.DryRun(ctx, p.pod(s))
			return err
		},
	}
}

// judgeAuditLevel is for a pod whose event is as the audit policy says.
func (t trail) judgeAuditLevel(s Subject, p probe, c *canary) Verdict {
	level, event := p.auditLevel(s), c.last()
	marked := event.Annotations[violationsKey]
	switch {
	case strings.Contains(marked, level.String()):
		return passed(fmt.Sprintf("%s is marked in the audit log under %s", p, level))
	case marked != "":
		return verdict(Wrong, "%s is marked in the audit log, and not under %s: %s", p, level, marked)
	case !event.Completes():
		return notTested("Pod Security's audit level in %q, since the audit policy does not log what becomes of a pod there", p.namespace.Name)
	}
	// A webhook may have refused the pod before Pod Security saw it, or have made it harmless.
	return t.inDoubt("Pod Security's audit level leaves no mark", fmt.Sprintf("%s gets: %s", p, replyOf(c.reply)),
		"see whether a webhook refuses or changes the test pod, and give it what it lacks under proof in the policy")
}
