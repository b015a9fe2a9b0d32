package audit

import (
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
)

func parse(t testing.TB, text string) yamldoc.Node {
	t.Helper()
	doc, problems := yamldoc.Parse("audit.yaml", []byte(text))
	if problems != nil {
		t.Fatal(problems)
	}
	return doc.Node
}

// withRules has one rule on each line, so that the first is on line 1.
func withRules(t testing.TB, rules ...string) yamldoc.Node {
	return Compose("", parse(t, "{rules: [{"+strings.Join(rules, "},\n{")+"}]}"))
}

func summary(found finding.List) string {
	var lines []string
	for _, one := range slices.Concat(found.With(finding.Error), found.With(finding.Warning)).Sorted() {
		lines = append(lines, fmt.Sprintf("%d %s", one.Line, strings.TrimPrefix(string(one.Code), "audit-")))
	}
	return strings.Join(lines, ", ")
}

const (
	rest      = "level: Metadata"
	everyBody = "level: RequestResponse"
	guarded   = `level: Metadata, resources: [{group: "", resources: [secrets, serviceaccounts/token]}, {group: authentication.k8s.io}]`
)

func TestSilentFaults(t *testing.T) {
	for name, c := range map[string]struct {
		rules []string
		want  string
	}{
		"a sound policy":              {[]string{guarded, "level: None, users: [a], verbs: [get]", "level: None, nonResourceURLs: [/healthz*]", everyBody}, ""},
		"only None":                   {[]string{"level: None"}, "1 logs-nothing"},
		"a misspelt filter":           {[]string{"level: None, user: [a]", rest}, "1 logs-nothing"},
		"no stage is left":            {[]string{rest + ", omitStages: [RequestReceived, ResponseComplete]"}, "1 logs-nothing"},
		"a wildcard among verbs":      {[]string{"level: None, verbs: ['*']", rest}, "1 rule-never-matches"},
		"a wildcard in a user":        {[]string{"level: None, users: ['system:*']", rest}, "1 rule-never-matches"},
		"a verb of HTTP":              {[]string{"level: None, verbs: [post], namespaces: [a]", rest}, "1 rule-never-matches"},
		"that verb, on a path":        {[]string{"level: None, verbs: [post], nonResourceURLs: [/x]", rest}, ""},
		"the singular":                {[]string{`level: Metadata, resources: [{group: "", resources: [secret]}]`, "level: Request, namespaces: [a]"}, "1 rule-never-matches, 2 logs-secrets"},
		"a kind":                      {[]string{"level: None, resources: [{group: example.test, resources: [Widget]}]", rest}, "1 rule-never-matches"},
		"the group core":              {[]string{"level: Metadata, resources: [{group: core, resources: [secrets]}]", everyBody}, "1 rule-never-matches, 2 logs-secrets"},
		"the wrong group":             {[]string{`level: Request, resources: [{group: "", resources: [deployments]}]`}, "1 rule-never-matches"},
		"another's resource":          {[]string{"level: Request, resources: [{group: example.test, resources: [secrets, node]}]"}, ""},
		"a star with no group":        {[]string{"level: Metadata, resources: [{resources: ['*']}]"}, "1 rule-never-matches"},
		"after one for all":           {[]string{rest, "level: None, users: [a]"}, "2 rule-never-matches"},
		"after two that add up":       {[]string{"level: None, verbs: [get]", "level: None, verbs: [list]", rest + ", verbs: [get, list]", rest}, "3 rule-never-matches"},
		"after a narrower one":        {[]string{"level: None, users: [a], verbs: [get]", rest + ", users: [a]"}, ""},
		"after a wider path":          {[]string{rest + ", nonResourceURLs: [/api*]", "level: None, nonResourceURLs: [/apis/*]"}, "2 rule-never-matches"},
		"a subresource after its own": {[]string{rest + ", resources: [{resources: [pods]}]", "level: None, resources: [{resources: [pods/log]}]"}, ""},
		"a guard that comes late":     {[]string{everyBody, guarded}, "1 logs-secrets, 2 rule-never-matches"},
		"a guard for some verbs":      {[]string{guarded + ", verbs: [get, list]", "level: Request"}, "2 logs-secrets"},
		"a guard without tokens":      {[]string{rest + ", resources: [{resources: [secrets]}]", everyBody}, "2 logs-secrets"},
		"one user's bodies":           {[]string{"level: Request, users: [a]", guarded}, "1 logs-secrets"},
		"one Secret's body":           {[]string{"level: Request, resources: [{resources: [secrets], resourceNames: [x]}]"}, "1 logs-secrets"},
		"what a deletion returns":     {[]string{everyBody + ", verbs: [deletecollection]"}, "1 logs-secrets"},
		"after all who log in":        {[]string{rest + ", userGroups: [system:authenticated]", everyBody + ", userGroups: [system:masters]", everyBody}, "2 rule-never-matches"},
		"reads with no response":      {[]string{"level: Request, verbs: [get, list, watch]"}, ""},
	} {
		doc := withRules(t, c.rules...)
		if got := summary(SilentFaults(doc)); got != c.want || Faults(doc, 34).HasErrors() {
			t.Errorf("%s: %q and %v, want %q", name, got, Faults(doc, 34), c.want)
		}
	}
}

func TestAnyGroupDependsOnTheRelease(t *testing.T) {
	doc := withRules(t, rest+", resources: [{group: '*'}]")
	if !Faults(doc, 35).HasErrors() || Faults(doc, 36).HasErrors() {
		t.Error(Faults(doc, 35), Faults(doc, 36))
	}
}

// Other bytes would be another revision, and so a restart at an upgrade of the steward.
func TestThePresetsAreSoundAndStable(t *testing.T) {
	for preset, digest := range map[Preset]string{Recommended: "dff3ad0f4853 b0034264a99e", STIG: "eb3778b6c4e7 c1a41fe491e8"} {
		doc := Compose(preset, yamldoc.Node{})
		guarded := WithPatchGuard(doc)
		if found := append(Faults(guarded, 25), SilentFaults(guarded)...); len(found) > 0 {
			t.Errorf("%s: %v", preset, found)
		}
		if got := fmt.Sprintf("%.6x %.6x", sha256.Sum256(doc.Bytes()), sha256.Sum256(guarded.Bytes())); got != digest {
			t.Errorf("%s has the digest %s", preset, got)
		}
	}
}

func TestWhatThePresetsLog(t *testing.T) {
	recommended, stig := NewPolicy(Compose(Recommended, yamldoc.Node{})), NewPolicy(Compose(STIG, yamldoc.Node{}))
	person, kubelet := []string{"system:authenticated"}, []string{"system:authenticated", "system:nodes"}
	for want, request := range map[string]Request{
		"None RequestResponse":      {Groups: person, Verb: "get", Path: "/readyz"},
		"Metadata RequestResponse":  {Groups: person, Verb: "create", Resource: "pods/exec"},
		"Metadata Metadata":         {Groups: kubelet, Verb: "get", Resource: "secrets"},
		"Request RequestResponse":   {Groups: person, Verb: "patch", Group: "rbac.authorization.k8s.io", Resource: "roles"},
		"None RequestResponse ":     {Groups: kubelet, Verb: "list", Resource: "pods"},
		"Metadata RequestResponse ": {Groups: []string{"system:unauthenticated"}, Verb: "get", Path: "/version"},
	} {
		if got := fmt.Sprint(recommended.RuleFor(request).OnCompletion(), " ", stig.RuleFor(request).OnCompletion()); got != strings.TrimSpace(want) {
			t.Errorf("%+v: %s, want %s", request, got, want)
		}
		if stig.RuleFor(request).OnArrival() == None {
			t.Errorf("%+v: the strict mode would not act", request)
		}
	}
}

func TestOnlyTheArrivalOfAPatchOfASecretIsLogged(t *testing.T) {
	patch := Request{User: "a", Verb: "patch", Resource: "secrets", Namespace: "n"}
	for _, preset := range []Preset{Recommended, STIG} {
		doc := Compose(preset, withRules(t, everyBody+", users: [a], omitStages: [Panic]"))
		plain, guarded := NewPolicy(doc), NewPolicy(WithPatchGuard(doc))
		if rule := guarded.RuleFor(patch); rule.OnCompletion() != None || rule.OnArrival() != Metadata {
			t.Errorf("%s logs a patch at %s as it arrives, and at %s as it ends", preset, rule.OnArrival(), rule.OnCompletion())
		}
		for _, other := range []Request{{User: "a", Verb: "get", Resource: "pods"}, {Verb: "get", Resource: "secrets"}, {Verb: "patch", Resource: "pods"}} {
			was, is := plain.RuleFor(other), guarded.RuleFor(other)
			if was.OnArrival() != is.OnArrival() || was.OnCompletion() != is.OnCompletion() {
				t.Errorf("%s: the guard changes what is logged of %+v", preset, other)
			}
		}
		if guarded.SeesArrivals() != (preset == STIG) {
			t.Errorf("%s: the guard decides whether the strict mode acts", preset)
		}
		if found := SilentFaults(doc).With(finding.Warning); len(found) != 1 || !strings.Contains(found[0].Message, "failed patch") {
			t.Errorf("%s without the guard: %v", preset, found)
		}
	}
	if found := SilentFaults(withRules(t, rest)); len(found) != 1 || found[0].Severity != finding.Info {
		t.Errorf("an operator's own rule: %v", found)
	}
}

func TestUnderAPresetNoRuleLogsOrHidesASecret(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	for range 200 {
		var rules []string
		for range 1 + random.IntN(3) {
			rules = append(rules, "level: "+pick("None", "Request", "RequestResponse")+pick("", ", users: [a]", ", verbs: [create, get]")+
				pick("", ", namespaces: [n]", ", resources: [{resources: [secrets]}]", ", resources: [{resources: ['*/token', '*']}]", ", resources: [{group: authentication.k8s.io}]"))
		}
		doc := Compose(Preset(pick("recommended", "stig")), withRules(t, rules...))
		for _, one := range carriers {
			for _, verb := range one.verbs {
				request := Request{User: "a", Verb: verb, Group: one.group, Resource: one.resource, Namespace: "n"}
				if level := NewPolicy(doc).RuleFor(request).OnCompletion(); level != Metadata {
					t.Fatalf("%q log %+v at %s", rules, request, level)
				}
			}
		}
	}
}

func TestARuleForSecretsUnderAPresetIsSaidToBeIdle(t *testing.T) {
	found := SilentFaults(WithPatchGuard(Compose(Recommended, withRules(t, "level: Request, resources: [{resources: [secrets]}]", "level: Metadata"))))
	if len(found) != 1 || !strings.Contains(found[0].Message, "the preset keeps Secrets") {
		t.Error(found)
	}
}

func TestARuleThatSilencesAPresetIsReported(t *testing.T) {
	if got := summary(SilentFaults(WithPatchGuard(Compose(Recommended, withRules(t, "level: None, users: [a]", "level: None"))))); got != "2 logs-nothing" {
		t.Error(got)
	}
}

func TestAFollowerSeesEachNewEventOnce(t *testing.T) {
	path := t.TempDir() + "/audit.log"
	write := func(path, text string) {
		file, err := os.OpenFile(path, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
		if err != nil {
			t.Fatal(err)
		}
		defer file.Close()
		fmt.Fprint(file, text)
	}
	event := func(id string) string { return `{"auditID":"mark-` + id + `","level":"Metadata"}` + "\n" }
	write(path, event("old"))
	log, err := Follow(path)
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	var seen []string
	read := func() {
		events, err := log.Next("mark-")
		if err != nil {
			t.Fatal(err)
		}
		for _, one := range events {
			seen = append(seen, one.ID)
		}
	}
	write(path, strings.Repeat("x", 1<<20)+"\n"+`{"auditID":"other"}`+"\n"+event("1")+event("2")[:20])
	read()
	write(path, event("2")[20:]+"2026-01-01T00:00:00Z stdout F "+event("3"))
	if err := os.Rename(path, path+".1"); err != nil {
		t.Fatal(err)
	}
	write(path, event("4")+`AUDIT: id="mark-5"`+"\n")
	read()
	read()
	read()
	if got := fmt.Sprintf("%q", seen); got != `["mark-1" "mark-2" "mark-3" "mark-4" ""]` {
		t.Error(got)
	}
}

func FuzzAnyAuditPolicy(f *testing.F) {
	f.Add(presets[Recommended])
	f.Add("rules: [{level: Request, resources: [{resources: ['*/x'], resourceNames: [a]}]}, {level: None, nonResourceURLs: ['*']}, 1]")
	f.Fuzz(func(t *testing.T, text string) {
		doc, _ := yamldoc.Parse("audit.yaml", []byte(text))
		for _, found := range append(Faults(doc.Node, 34), SilentFaults(WithPatchGuard(Compose(STIG, doc.Node)))...) {
			if found.Fix == "" {
				t.Errorf("%v has no fix", found)
			}
		}
	})
}

func FuzzAnyLineOfTheLog(f *testing.F) {
	f.Add([]byte(`2026-01-01T00:00:00Z stdout F {"auditID":"a","level":"Request","stage":"ResponseComplete","requestObject":{}}`))
	f.Fuzz(func(t *testing.T, line []byte) {
		// A secret's value is looked for in the whole line, so that must survive whatever the rest is.
		if event := eventOf(line); string(event.Line) != string(line) {
			t.Errorf("%q became %q", line, event.Line)
		}
	})
}

// BenchmarkManyLongRules should show the same time for each rule at both sizes.
func BenchmarkManyLongRules(b *testing.B) {
	list := func(prefix string) string {
		var items []string
		for i := range 60 {
			items = append(items, fmt.Sprint(prefix, i))
		}
		return "[" + strings.Join(items, ",") + "]"
	}
	for _, resource := range []string{"pods", "secrets"} {
		for _, count := range []int{100, 500} {
			var rules []string
			for i := range count {
				// Every second rule repeats the one before it, and so is shadowed by a late one.
				rules = append(rules, fmt.Sprintf("level: RequestResponse, users: %s, userGroups: %s, namespaces: %s, resources: [{resources: [%s], resourceNames: %s}]",
					list(fmt.Sprint("u", i/2, "-")), list("g"), list("n"), resource, list("x")))
			}
			doc := withRules(b, rules...)
			b.Run(fmt.Sprint(resource, "/", count), func(b *testing.B) {
				for b.Loop() {
					SilentFaults(doc)
				}
				b.ReportMetric(b.Elapsed().Seconds()*1000/float64(b.N*count), "ms/rule")
			})
		}
	}
}
