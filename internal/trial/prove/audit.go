package prove

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	psa "k8s.io/pod-security-admission/api"

	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/format/audit"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/internal/policy/section/auditing"
)

// violationsKey is the annotation with which Pod Security marks an event.
const violationsKey = deploy.SecurityPrefix + psa.AuditViolationsAnnotationKey

// audits sends canaries, and expects the log to have each as the audit policy says. The operator's own auditing is tested only on demand.
func audits(ctx context.Context, s Subject) Verdict {
	if !s.OnDemand && auditing.Policy(s.runningFile) == nil {
		return passed()
	}
	t, err := trailOf(s)
	if err != nil {
		return notTested("auditing, and Pod Security's audit level: %v", err)
	}
	canaries, all := t.canaries()
	if !slices.ContainsFunc(canaries, func(one *canary) bool { return t.ruleFor(one.request).Logs() }) {
		return t.inDoubt("the audit policy logs none of the steward's test requests", "no rule matches them", "add a last rule at level Metadata")
	}
	if err := t.run(ctx, canaries); err != nil && !t.isOurs {
		return notTested("auditing, and Pod Security's audit level: %v", err)
	} else if err != nil {
		return s.fault(t.loss(err.Error()), s.bringsAuditing())
	}
	for _, one := range canaries {
		found := t.judge(one)
		if one.pod != nil && found.Result == Passed {
			found = t.judgeAuditLevel(one)
		}
		all.add(found.of(one.exchange()))
	}
	return all
}

// canaries begin with the one that is most often not logged, so that its event would be there before the others.
// It leaves out a secret that the policy is known to log, and the verdict says so.
func (t trail) canaries() ([]*canary, Verdict) {
	value, token := rand.Text(), rand.Text()
	candidates := []*canary{
		reading("/readyz", audit.Request{Verb: "get", Path: "/readyz"}),
		{
			name: "a dry-run Secret with a random value", secret: value,
			request: audit.Request{Verb: "create", Resource: "secrets", Namespace: "kube-system"},
			send: func(ctx context.Context, client *kube.Client) error {
				return client.DryRunSecret(ctx, "kube-system", probeName, []byte(value))
			},
		},
		{
			name: "a TokenReview of a random token", secret: token, request: audit.TokenReview,
			send: func(ctx context.Context, client *kube.Client) error {
				_, err := client.ReviewToken(ctx, token)
				return err
			},
		},
		{
			name: "a dry-run ClusterRole", request: audit.Request{Verb: "create", Group: "rbac.authorization.k8s.io", Resource: "clusterroles"},
			send: func(ctx context.Context, client *kube.Client) error { return client.DryRunClusterRole(ctx, probeName) },
		},
	}
	var canaries []*canary
	skipped := passed()
	for _, one := range candidates {
		if one.secret != "" && t.ruleFor(one.request).LogsBody() {
			skipped.add(notTested("%s, since the audit policy would put it in the log", one.name))
		} else {
			canaries = append(canaries, one)
		}
	}
	return append(canaries, podCanaries(t.Subject)...), skipped
}

// podCanaries has a privileged pod for each audit level that the probed namespaces have.
func podCanaries(s Subject) []*canary {
	isExempt := slices.Contains(s.Expect.Security.Exempt["usernames"], s.client.User())
	var canaries []*canary
	var levels []psa.LevelVersion
	for _, namespace := range slices.Concat(basicNamespaces(s), namedNamespaces(s)) {
		pod := probe{namespace: namespace, level: psa.LevelPrivileged}
		level := s.Expect.Security.In(namespace.Name, namespace.Fields).Audit
		if isExempt || !pod.violates(level) || slices.Contains(levels, level) {
			continue
		}
		levels = append(levels, level)
		canaries = append(canaries, &canary{
			name: pod.String(), pod: &pod, request: audit.Request{Verb: "create", Resource: "pods", Namespace: namespace.Name},
			send: func(ctx context.Context, client *kube.Client) error {
				_, _, err := client.DryRun(ctx, pod.pod(s))
				return err
			},
		})
	}
	return canaries
}

func (t trail) judge(c *canary) Verdict {
	want, event := c.rule.OnCompletion(), c.last()
	if want == audit.None {
		want = c.rule.OnArrival()
	}
	wrong := func(cause, fix, format string, args ...any) Verdict {
		return t.fault(Doubt{Topic: OfAudit, Cause: cause, Detail: fmt.Sprintf(format, args...), Fix: fix}, t.bringsAuditing())
	}
	const notAsPolicy, restart = "the audit log is not as the audit policy says", "run `rke2-steward restart`, which loads the policy anew"
	switch {
	case !c.wasAnswered():
		return t.inDoubt("a test request for the audit log gets no answer", fmt.Sprintf("%s: %v", c.name, c.reply), "see whether a webhook is hanging")
	case c.leaks():
		return wrong("the audit log has secrets in it", restart, "the value of %s is there", c.name)
	case want == audit.None && len(c.events) > 0:
		return wrong(notAsPolicy, restart, "%s is logged", c.name)
	case want == audit.None:
		return passed(c.name + " is not logged, as the audit policy says")
	case c.isAwaited() && t.isBatched:
		return t.inDoubt("the audit log is written in batches", c.name+" is not in it yet", "shorten audit-log-batch-max-wait")
	case c.isAwaited():
		return t.fault(t.loss(c.name+" is not in "+t.log), t.bringsAuditing() && !t.spaceOf(t.log).IsFull())
	case event.ID == "":
		return t.inDoubt("the audit log is not in JSON", c.name+" is in it, at a level that cannot be told", "remove audit-log-format")
	case event.Level != want:
		return wrong(notAsPolicy, restart, "%s is logged at %s, not %s", c.name, event.Level, want)
	case c.secret != "":
		return passed(fmt.Sprintf("%s is in the audit log at %s, and its value is not", c.name, want))
	}
	return passed(fmt.Sprintf("%s is in the audit log at %s", c.name, want))
}

// judgeAuditLevel is for a pod whose event is as the audit policy says.
func (t trail) judgeAuditLevel(c *canary) Verdict {
	p, event := c.pod, c.last()
	level := t.Expect.Security.In(p.namespace.Name, p.namespace.Fields).Audit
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

func (c *canary) leaks() bool {
	return c.secret != "" && slices.ContainsFunc(c.events, func(event audit.Event) bool {
		return bytes.Contains(event.Line, []byte(c.secret)) || bytes.Contains(event.Line, []byte(base64.StdEncoding.EncodeToString([]byte(c.secret))))
	})
}

func (c *canary) exchange() Exchange {
	exchange := Exchange{Topic: OfAudit, Sent: c.name, AuditID: c.id, Received: replyOf(c.reply), Logged: "no event"}
	event := c.last()
	switch {
	case len(c.events) == 0:
	case event.ID == "":
		exchange.Logged = "an event that is not JSON"
	case event.RequestObject != nil:
		exchange.Logged = fmt.Sprintf("an event at level %s, stage %s, with the request's body", event.Level, event.Stage)
	default:
		exchange.Logged = fmt.Sprintf("an event at level %s, stage %s, with no body", event.Level, event.Stage)
	}
	if violations := event.Annotations[violationsKey]; violations != "" {
		exchange.Logged += ", marked: " + violations
	}
	switch {
	case c.pod != nil:
		exchange.Controls = []Control{stigRestrictedLevel}
	case c.secret != "":
		exchange.Controls = []Control{cisAuditLogPath, cisAuditPolicy, cisAuditCoverage, stigAudit}
	case c.request.Path == "":
		exchange.Controls = []Control{cisAuditLogPath, cisAuditPolicy, stigAudit}
	}
	return exchange
}

// inDoubt leaves the verdict on the operator's own auditing as it was, since the steward's policy says nothing of that.
func (t trail) inDoubt(cause, detail, fix string) Verdict {
	doubt := Doubt{Topic: OfAudit, Cause: cause, Detail: detail, Fix: fix}
	if t.isOurs {
		return doubtful(doubt)
	}
	return notTested("auditing: %s", doubt)
}

// bringsAuditing reports whether the change under way brings the audit policy or the log that the API server runs with.
func (s Subject) bringsAuditing() bool {
	bringsPolicy := s.brings(func(deployment deploy.Deployment) bool {
		return bytes.Equal(auditing.Policy(deployment.File), auditing.Policy(s.runningFile))
	})
	return bringsPolicy || s.bringsFlag(audit.FlagPath, s.Manifest.Flags.Last(audit.FlagPath).Value)
}

func (t trail) loss(detail string) Doubt {
	doubt := Doubt{
		Topic: OfAudit, Cause: "audit events do not reach the log", Detail: detail,
		Fix: "if another program has moved the file, stop it from doing so and run `rke2-steward restart`; the API server rotates the log itself",
	}
	if t.spaceOf(t.log).IsFull() {
		doubt.Detail, doubt.Fix = "the disk of "+t.log+" is full", "free some space"
	}
	return doubt
}
