package impact

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

func labelled(modesAndLevels ...string) Rules {
	fields := deploy.Fields{}
	for i := 0; i < len(modesAndLevels); i += 2 {
		fields.SetLevel(modesAndLevels[i], admission.Level{Name: modesAndLevels[i+1]})
	}
	return rulesOf("privileged", fields)
}

func TestPreviewNamesWhatANewWarnOrAuditLevelFlags(t *testing.T) {
	cluster := workloads{
		workload("CronJob/host", "hostPID: true"), workload("CronJob/host", "hostPID: true"),
		workload("Job/kata", "hostPID: true, runtimeClassName: kata"), workload("Deployment/plain", ""),
	}
	for name, c := range map[string]struct {
		before, after Rules
		want          string
	}{
		"warn":                 {labelled(), labelled("warn", "baseline"), "CronJob/host would be flagged by warn"},
		"both":                 {labelled(), labelled("warn", "baseline", "audit", "baseline"), "CronJob/host would be flagged by warn and audit"},
		"the stricter of two":  {labelled(), labelled("warn", "baseline", "audit", "restricted"), "CronJob/host would be flagged by audit; Deployment/plain would be flagged by audit"},
		"beside a refusal":     {labelled(), labelled("enforce", "baseline", "warn", "restricted"), "Deployment/plain would be flagged by warn; CronJob/host would be refused"},
		"no more than refused": {labelled("enforce", "baseline"), labelled("enforce", "baseline", "audit", "baseline"), ""},
		"nothing new":          {labelled("warn", "baseline"), labelled("warn", "baseline"), ""},
	} {
		found, err := findingsOf(t.Context(), cluster, Change{Before: c.before, After: c.after, Minor: 34, ListsFlagged: true})
		var got []string
		for _, one := range found {
			got = append(got, strings.Split(one.Message, ": ")[1])
			if strings.Contains(one.Message, "CronJob/host") && !strings.Contains(one.Fix, "hostPID=true") {
				t.Errorf("%s: the fix does not name the field: %s", name, one.Fix)
			}
		}
		if err != nil || strings.Join(got, "; ") != c.want {
			t.Errorf("%s: got %q, %v; want %q", name, got, err, c.want)
		}
	}
}

func TestFlaggedWorkloadsBeyondTheBoundAreCounted(t *testing.T) {
	found, err := findingsOf(t.Context(), pagedPods(t, 1234), Change{Before: labelled(), After: labelled("warn", "restricted"), ListsFlagged: true})
	if err != nil || len(found) != mostFlagsNamed+1 || !strings.Contains(fmt.Sprint(found), "1134 more workloads would be flagged") {
		t.Error(len(found), err)
	}
}

func TestWhatLevelsInForceFlagIsListed(t *testing.T) {
	elsewhere := workload("Job/elsewhere", "hostPID: true")
	elsewhere.Namespace = "other"
	cluster := workloads{workload("CronJob/host", "hostPID: true"), workload("Deployment/plain", ""), elsewhere}
	found, err := Flagged(t.Context(), cluster, labelled("warn", "baseline"), 34)
	if err != nil || len(found) != 1 || !strings.Contains(found[0].Message, "CronJob/host") {
		t.Error(found, err)
	}
}
