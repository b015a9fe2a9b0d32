package prove

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/base/testtree"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/format/audit"
	"github.com/rke2-steward/rke2-steward/internal/format/authn"
	"github.com/rke2-steward/rke2-steward/internal/format/block"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

const ownRevision deploy.Revision = "0123456789ab"

// running is a node in a change to a revision with some files. Its API server is the handler.
func running(t *testing.T, files map[string]string, handler http.HandlerFunc, args ...string) Subject {
	tree := testtree.Files{}
	for name, content := range files {
		tree[ownRevision.Path(name)] = content
	}
	snapshot := rke2.Read(hostfs.NewView(testtree.New(t, tree)), rke2.Hints{})
	for _, arg := range append(args, rke2.FlagAdmissionFile+"="+ownRevision.Path(deploy.AdmissionFile)) {
		snapshot.Manifest.Flags = append(snapshot.Manifest.Flags, rke2.ParseFlag(arg, finding.Place{}))
	}
	server := httptest.NewTLSServer(handler)
	t.Cleanup(server.Close)
	roots := x509.NewCertPool()
	roots.AddCert(server.Certificate())
	own := tls.Certificate{Leaf: server.Certificate()}
	state := &store.State{Journal: &store.Record{Kind: store.Apply, To: deploy.Deployment{Policy: "new"}}}
	state.Journal.To.Files = map[string][]byte{}
	for name, content := range files {
		state.Journal.To.Files[name] = []byte(content)
	}
	return Subject{
		Node:   &observe.Node{Snapshot: snapshot, State: state, Cluster: &kube.Cluster{}},
		client: kube.NewClient(&tls.Config{RootCAs: roots, Certificates: []tls.Certificate{own}}, server.Listener.Addr().String()),
	}
}

// logging is an API server that logs each request at a level, whatever its policy says, and with its body if that is asked.
func logging(t *testing.T, policy string, level audit.Level, withBody bool) Subject {
	log, err := os.Create(t.TempDir() + "/audit.log")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = log.Close() })
	return running(t, map[string]string{deploy.AuditFile: policy}, func(w http.ResponseWriter, r *http.Request) {
		body := []byte("null")
		if withBody && r.Method == http.MethodPost {
			body, _ = io.ReadAll(r.Body)
		}
		fmt.Fprintf(log, `{"auditID":%q,"level":%q,"stage":"ResponseComplete","other":%s}`+"\n", r.Header.Get("Audit-ID"), level, body)
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, "{}")
	}, audit.FlagPath+"="+log.Name())
}

func TestAuditingIsProvenOnlyByTheRightEvents(t *testing.T) {
	const allAtMetadata = "rules: [{level: Metadata}]"
	for name, c := range map[string]struct {
		policy   string
		level    audit.Level
		withBody bool
		result   Result
		words    string
	}{
		"as the policy says":    {allAtMetadata, audit.Metadata, false, Passed, "Secret with a random value is in the audit log at Metadata, and its value is not"},
		"another level":         {allAtMetadata, audit.WithRequest, false, Wrong, "is logged at Request, not Metadata"},
		"a value in the log":    {allAtMetadata, audit.Metadata, true, Wrong, "the value of a dry-run Secret"},
		"what is not to be":     {"rules: [{level: None, nonResourceURLs: ['*']}, {level: Metadata}]", audit.Metadata, false, Wrong, "GET /readyz is logged"},
		"no rule for a canary":  {"rules: [{level: Metadata, users: [a]}]", audit.Metadata, false, Inconclusive, "logs none of the steward's test requests"},
		"a policy for a secret": {"rules: [{level: Request}]", audit.WithRequest, true, Passed, "since the audit policy would put it in the log"},
	} {
		found := audits(t.Context(), logging(t, c.policy, c.level, c.withBody))
		if found.Result != c.result || !strings.Contains(fmt.Sprint(found.Reason, found.Evidence, found.NotTested), c.words) {
			t.Errorf("%s: %+v", name, found)
		}
		if last := len(found.Exchanges) - 1; c.result == Wrong && found.Exchanges[last].Outcome != NotAsConfigured {
			t.Errorf("%s: the evidence is %+v", name, found.Exchanges)
		}
	}
}

func TestAnIssuerCountsOnlyAgainstTheChangeThatBringsIt(t *testing.T) {
	const file = "jwt: [{issuer: {url: 'https://i.test', audiences: [k8s]}}]"
	hadIssuer := func(text string) func(Subject) {
		return func(s Subject) {
			s.State.Journal.From.Files = map[string][]byte{deploy.AuthenticationFile: []byte(text)}
		}
	}
	for name, c := range map[string]struct {
		prepare func(Subject)
		want    Result
	}{
		"a new issuer":        {func(Subject) {}, Wrong},
		"a new CA":            {hadIssuer(strings.Replace(file, "audiences", "certificateAuthority: old, audiences", 1)), Wrong},
		"an earlier issuer":   {hadIssuer(file), Inconclusive},
		"a start of RKE2":     {func(s Subject) { s.State.Journal = nil }, Inconclusive},
		"the way back":        {func(s Subject) { s.State.Journal.Failure = "it failed" }, Inconclusive},
		"a person's way back": {func(s Subject) { s.State.Journal.Kind = store.Rollback }, Inconclusive},
		"the first start":     {func(s Subject) { s.State.Journal.By = store.FirstStart }, Inconclusive},
	} {
		s := running(t, map[string]string{deploy.AuthenticationFile: file}, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, `{"status":{"error":"oidc: verify token: fetching keys: dial tcp: connection refused"}}`)
		})
		c.prepare(s)
		found := issuersWork(t.Context(), s)
		if found.Result != c.want || !strings.Contains(found.Reason, authn.Refusal{Cause: authn.Unreachable}.Says()) {
			t.Errorf("%s: %+v", name, found)
		}
	}
}

func TestAProbeThatWasNotJudgedIsNotFiledAsConfigured(t *testing.T) {
	if got := notTested("it has no answer").of(Exchange{}).Exchanges[0]; got.Outcome != ShowsNothing {
		t.Errorf("%+v", got)
	}
}

func TestAFullDiskUnderTheStrictModeDelaysOnlyAChangeThatDoesNotBringIt(t *testing.T) {
	strict := deploy.Content{Settings: []block.Setting{{Values: []string{audit.FlagMode + "=" + audit.Strict}}}}
	s := running(t, nil, nil)
	full := LogSpace{Path: "/audit.log", Strict: true}
	s.State.Journal.To.Content = strict
	if got := s.strictLogDelay(full); got != "" {
		t.Errorf("a change that brings it: %s", got)
	}
	s.State.Journal.From.Content = strict
	if s.strictLogDelay(full) == "" || s.strictLogDelay(LogSpace{Strict: true, Free: 1 << 30}) != "" {
		t.Error("another change is not delayed by a full disk alone")
	}
	s.State.Journal.To.Settings = append(s.State.Journal.To.Settings, block.Setting{Values: []string{audit.FlagPath + "=" + full.Path}})
	if got := s.strictLogDelay(full); got != "" {
		t.Errorf("a change that moves the log there: %s", got)
	}
}

func TestAnAnonymousRequestMustGet401(t *testing.T) {
	for status, want := range map[int]Result{http.StatusUnauthorized: Passed, http.StatusOK: Wrong, http.StatusForbidden: Wrong} {
		s := running(t, map[string]string{deploy.AuthenticationFile: "jwt: []"}, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) })
		if found := refusesAnonymous(t.Context(), s); found.Result != want {
			t.Errorf("%d: %+v", status, found)
		}
	}
}

func TestATokenIsNotSentToAServerThatMayLogIt(t *testing.T) {
	// The file is harmless, and nothing shows that the API server has loaded it.
	files := map[string]string{deploy.AuditFile: "rules: [{level: Metadata}]"}
	s := running(t, files, func(http.ResponseWriter, *http.Request) { t.Error("it was sent") }, audit.FlagPolicyFile+"="+ownRevision.Path(deploy.AuditFile))
	if _, err := TryToken(t.Context(), s.Node, s.client, "a.b.c"); err == nil {
		t.Error("no error")
	}
}

func TestTheSpaceThatALogNeedsIsWhatItsRotationHasNotTakenYet(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"audit.log", "audit-2026-01-01T00-00-00.000.log", "other.log"} {
		if err := os.WriteFile(dir+"/"+name, make([]byte, mebibyte), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	space, err := spaceOf(dir+"/audit.log", rke2.Flags{{Name: audit.FlagMaxSize, Value: "10"}, {Name: audit.FlagMaxBackup, Value: "2"}})
	if err != nil || space.Needed != 38*mebibyte || space.Free == 0 {
		t.Errorf("%+v, %v", space, err)
	}
}

func TestAnonymousRequestsAreTriedHoweverFalseIsSpelt(t *testing.T) {
	refuse := func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) }
	for value, isTried := range map[string]bool{"false": true, "False": true, "0": true, "True": false} {
		s := running(t, nil, refuse, "anonymous-auth="+value)
		s.OnDemand = true
		found := refusesAnonymous(t.Context(), s)
		if wasTried := len(found.Exchanges) > 0; wasTried != isTried {
			t.Errorf("anonymous-auth=%s: %+v", value, found)
		}
	}
}
