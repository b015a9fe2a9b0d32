package prove

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

// trialCase spoils a healthy node, and says what an exercise must make of it.
type trialCase struct {
	name  string
	spoil func(*fake)
	want  Result
	// says is in the verdict's reason, evidence, doubts or list of what was not tested. If it is empty, they all are.
	says string
}

// exerciseCases are the cases of one exercise, on a node of one role that given has prepared.
type exerciseCases struct {
	role  rke2.Role
	given func(*fake)
	cases []trialCase
}

func asItIs(*fake) {}

func allCases() map[string]exerciseCases {
	all := map[string]exerciseCases{}
	for _, some := range []map[string]exerciseCases{startCases, componentCases, flagCases, admissionCases, signOnCases, auditCases, workCases, ruleCases} {
		maps.Copy(all, some)
	}
	return all
}

func wordsOf(v Verdict) string {
	words := slices.Concat([]string{v.Reason}, v.Evidence, v.NotTested)
	for _, doubt := range v.Doubts {
		words = append(words, doubt.String(), doubt.Fix)
	}
	return strings.TrimSpace(strings.Join(words, "\n"))
}

func (c trialCase) judge(t *testing.T, got Verdict) {
	t.Helper()
	words := wordsOf(got)
	isSaid := strings.Contains(words, c.says) && (c.says != "" || words == "")
	if got.Result != c.want || !isSaid {
		t.Errorf("got result %d, with:\n%s\nwant result %d, with:\n%s", got.Result, words, c.want, c.says)
	}
}

func TestExercises(t *testing.T) {
	for _, exercise := range exercises {
		table := allCases()[exercise.Name]
		for _, c := range table.cases {
			t.Run(exercise.Name+"/"+c.name, func(t *testing.T) {
				f := newFake(t, table.role)
				table.given(f)
				c.spoil(f)
				s := f.subject()
				if !exercise.IsFor(s.Role) {
					t.Fatalf("the exercise is not for the role %s", s.Role)
				}
				c.judge(t, exercise.Run(t.Context(), s))
			})
		}
	}
}

func TestEveryExerciseHasACaseThatPassesAndOneThatDoesNot(t *testing.T) {
	all := allCases()
	for _, exercise := range exercises {
		cases := all[exercise.Name].cases
		passes := slices.ContainsFunc(cases, func(c trialCase) bool { return c.want == Passed })
		stops := slices.ContainsFunc(cases, func(c trialCase) bool { return c.want != Passed })
		if !passes || !stops {
			t.Errorf("%s has a case that passes: %t, and one that does not: %t", exercise.Name, passes, stops)
		}
		delete(all, exercise.Name)
	}
	for name := range all {
		t.Errorf("there are cases for %s, which is not in the list", name)
	}
}

func TestOnlyTheLiveTargetReachesTheMachine(t *testing.T) {
	pastTheTarget := regexp.MustCompile(`"(os|net/http|path/filepath|golang.org/x/sys/unix)"` +
		`|\btime\.(Now|Since|Until|Sleep|After|NewTimer)\(|\bcontext\.With(Timeout|Deadline)\(|\bsystemd\.\w+\(|\bobserve\.(Dial|AskEtcd|ServersWantKubeProxy)\(|observe\.CanJoin\(ctx, s` +
		`|\b[st]\.(ProcessOf|HasRival|Importing|FS)\b|rke2\.Sockets|audit\.Follow\(|hostfs\.New\(`)
	files, err := filepath.Glob("*.go")
	check(t, err)
	for _, file := range files {
		if file == "target.go" || strings.HasSuffix(file, "_test.go") {
			continue
		}
		source, err := os.ReadFile(file)
		check(t, err)
		for _, use := range pastTheTarget.FindAllString(string(source), -1) {
			t.Errorf("%s has %s, which belongs in the Target", file, use)
		}
	}
}
