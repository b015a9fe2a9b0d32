package steward_test

import (
	"go/scanner"
	"go/token"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/change/gate"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/show/status"
)

const alerts = "packaging/monitoring/alerts.yaml"

func read(t *testing.T, path string) string {
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func pages() []string {
	pages, _ := filepath.Glob("docs/*/*.md")
	return append(pages, "README.md", "CONTRIBUTING.md", "CHANGELOG.md")
}

func TestDocsHaveEveryCodeStateGateMetricAndAlert(t *testing.T) {
	names := map[string][]string{}
	for _, code := range finding.Codes() {
		names["findings"] = append(names["findings"], string(code))
	}
	for _, state := range status.States() {
		names["states"] = append(names["states"], string(state))
	}
	for _, name := range gate.Names() {
		names["gates"] = append(names["gates"], string(name))
	}
	for _, match := range regexp.MustCompile(`# TYPE rke2_steward_(\w+)|alert: RKE2Steward(\w+)`).FindAllStringSubmatch(read(t, "internal/show/metrics/testdata/metrics.txt")+read(t, alerts), -1) {
		names["metrics"] = append(names["metrics"], match[1]+match[2])
	}
	for page, all := range names {
		text := read(t, "docs/reference/"+page+".md")
		for _, name := range all {
			if !strings.Contains(text, "| `"+name+"` |") {
				t.Errorf("docs/reference/%s.md has no row for %s", page, name)
			}
		}
	}
}

func TestFindingsAreMarkedAsTheyCanBeWaivedOrAccepted(t *testing.T) {
	page := read(t, "docs/reference/findings.md")
	for _, code := range finding.Codes() {
		_, rest, _ := strings.Cut(page, "| `"+string(code)+"` |")
		row, _, _ := strings.Cut(rest, "\n")
		if isFirm := !code.Waivable() && !code.Holds(); isFirm != strings.Contains(row, "*Firm*") {
			t.Errorf("%s is firm: %v; its row is%s", code, isFirm, row)
		}
		if code.Holds() != strings.Contains(row, "*Accept*") {
			t.Errorf("%s can be accepted: %v; its row is%s", code, code.Holds(), row)
		}
	}
}

func TestEveryExamplePolicyIsValid(t *testing.T) {
	examples := []string{read(t, "examples/steward.yaml")}
	for _, page := range pages() {
		for _, match := range regexp.MustCompile("(?s)```yaml\n(# (/etc/rancher/rke2/)?steward.yaml\n.*?)```").FindAllStringSubmatch(read(t, page), -1) {
			examples = append(examples, match[1])
		}
	}
	if len(examples) < 3 {
		t.Errorf("found only %d examples", len(examples))
	}
	for _, example := range examples {
		if decoded, findings := policy.Decode("example", []byte(example)); decoded == nil {
			t.Errorf("%s\n%v", example, findings)
		}
	}
}

// promtool runs the alerts' own tests, in the lab.
func TestEveryAlertHasARunbookLineAndATest(t *testing.T) {
	tests := read(t, "packaging/monitoring/alerts_test.yaml")
	for _, rule := range strings.Split(read(t, alerts), "- alert: ")[1:] {
		if name, _, _ := strings.Cut(rule, "\n"); !strings.Contains(rule, "runbook: ") || !strings.Contains(tests, `alertname="`+name+`"`) {
			t.Errorf("%s lacks one", name)
		}
	}
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	for _, page := range pages() {
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)#?([^):]*)\)`).FindAllStringSubmatch(read(t, page), -1) {
			target := page
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			if text := strings.ToLower(read(t, target)); link[2] != "" && !strings.Contains(text, "# "+strings.ReplaceAll(link[2], "-", " ")+"\n") {
				t.Errorf("%s: %s has no heading %s", page, target, link[2])
			}
		}
	}
}

func TestTheREADMEListsEveryPage(t *testing.T) {
	for _, page := range pages() {
		if page != "README.md" && !strings.Contains(read(t, "README.md"), "]("+page+")") {
			t.Errorf("%s is not listed", page)
		}
	}
}

func TestContributingNamesOnlyFilesThatExist(t *testing.T) {
	paths := regexp.MustCompile("`([a-z]+/[\\w./-]+)`").FindAllStringSubmatch(read(t, "CONTRIBUTING.md"), -1)
	for _, path := range paths {
		if _, err := os.Stat(path[1]); err != nil {
			t.Error(err)
		}
	}
	if len(paths) == 0 {
		t.Error("it names none")
	}
}

// These words are the authors' own, or have another meaning in the glossary.
var oddWords = regexp.MustCompile(`(?i)\b(mend(s|ed)?|outrank\w*|keys? of identity|laid over|let go|without a word|holds? up|(change|policy) holds|not be held)\b`)

func TestWhatUsersReadHasNoOddWords(t *testing.T) {
	texts := map[string]string{alerts: read(t, alerts)}
	for _, page := range pages() {
		texts[page] = read(t, page)
	}
	for _, path := range sourceFiles() {
		texts[path] = literalsOf(read(t, path))
	}
	for place, text := range texts {
		if odd := oddWords.FindAllString(text, -1); odd != nil {
			t.Errorf("%s has %q", place, odd)
		}
	}
}

func literalsOf(source string) (literals string) {
	var tokens scanner.Scanner
	tokens.Init(token.NewFileSet().AddFile("", -1, len(source)), []byte(source), nil, 0)
	for {
		switch _, kind, text := tokens.Scan(); kind {
		case token.EOF:
			return literals
		case token.STRING:
			literals += text + "\n"
		}
	}
}
