package render

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/policy/decode"
	"github.com/rke2-steward/rke2-steward/internal/policy/section"
)

// verbosity is a section that only these tests have. It gives one flag to a component other than the API server.
type verbosity struct{ Level decode.Value }

func (verbosity) Target() rke2.Program { return rke2.Scheduler }

func (v verbosity) Render(r *section.Renderer) {
	r.Flag(rke2.Scheduler, "v", v.Level.Text, v.Level.Place)
}

func init() {
	for _, key := range []string{"verbosity", "loudness"} {
		policy.Sections = append(policy.Sections, section.Section{
			Keys: yamldoc.Fields{key: decode.Number},
			Decode: func(_ *decode.Decoder, root yamldoc.Node, _ section.Given) section.Settings {
				if !root.Has(key) {
					return nil
				}
				return verbosity{decode.Value{Node: root.Get(key)}}
			},
		})
	}
}

func TestAFlagOfAnyComponentIsAPartWithARevision(t *testing.T) {
	result, node := rendered(t, "\nverbosity: 2", files{"config.yaml": "kube-scheduler-arg: [v=1]\n"}, nil)
	if got := strings.Join(result.Block(), "\n"); got != "kube-scheduler-arg+:\n  - v=2" {
		t.Errorf("the block is %q", got)
	}
	if origin := result.Parts.Flags(rke2.Scheduler).Last("v").Place; origin.Line != 2 {
		t.Errorf("the flag is from %s", origin)
	}
	placement, problems := Place(node, result.Deployment, false)
	after := node.With(placement.Edits...)
	if revision := after.Config.Revision(); revision == "" || revision != result.Deployment.Revision || problems != nil {
		t.Errorf("the config is of revision %q, not %q: %v", revision, result.Deployment.Revision, problems)
	}
	effects := policy.Sections.Effects(section.Rollback{From: result.Deployment, Before: after, After: node})
	if !slices.Equal(effects, []string{"removes the scheduler's flag v=2"}) {
		t.Errorf("a rollback %q", effects)
	}
}

func TestTheBlockGoesWhereItsFlagWins(t *testing.T) {
	result, node := rendered(t, "verbosity: 2", files{"config.yaml": "", "config.yaml.d/50.yaml": "kube-scheduler-arg+: [v=9]\n"}, nil)
	placement, _ := Place(node, result.Deployment, false)
	if want := "/etc/rancher/rke2/config.yaml.d/50.yaml:1 sets v after it"; placement.Why != want {
		t.Errorf("the block is in %s, since %s", placement.File, placement.Why)
	}
}

func TestANodeRendersNothingForAComponentThatItDoesNotRun(t *testing.T) {
	result, _ := rendered(t, "verbosity: 2", files{"config.yaml": "disable-scheduler: true\n"}, nil)
	const want = "this node runs no scheduler, so the policy's settings of the scheduler are not for it"
	if result.Deployment.Revision != "" || len(result.Findings) != 1 || result.Findings[0].Message != want {
		t.Errorf("revision %q, with %v", result.Deployment.Revision, result.Findings)
	}
}

func TestSectionsWithTheSameFieldsHaveOtherDigests(t *testing.T) {
	one, _ := rendered(t, "verbosity: 2", nil, nil)
	other, _ := rendered(t, "loudness: 2", nil, nil)
	if one.Deployment.Policy == other.Deployment.Policy {
		t.Errorf("both are %s", one.Deployment.Policy)
	}
}

func TestStoredPartsAreThoseThatWereRendered(t *testing.T) {
	const all = pinned + "verbosity: 2\naudit: {preset: stig}\nrancher: {updatePSA: [a/b]}\nregistries: {configs: {r.test: {auth: {username: u, password: hunter22}}}}"
	result, _ := rendered(t, all, nil, nil)
	stored := policy.Sections.PartsOf(result.Deployment)
	if lost, added := result.Parts.Beyond(stored), stored.Beyond(result.Parts); len(lost)+len(added) > 0 {
		t.Errorf("lost %v, and added %v", lost, added)
	}
	if again, want := stored.Content(), result.Parts.Content(); !reflect.DeepEqual(again, want) || len(want.Secrets) != 1 {
		t.Errorf("stored again as %v, not %v", again, want)
	}
}

func TestABlockThatHasLostItsPathsIsOfNoRevision(t *testing.T) {
	const edited = "# BEGIN rke2-steward\npod-security-admission-config-file: /etc/own.yaml\n# END rke2-steward\n"
	if _, node := rendered(t, "verbosity: 2", files{"config.yaml": edited}, nil); node.Config.Revision() != "" {
		t.Errorf("it is of revision %s", node.Config.Revision())
	}
}
