package main

import (
	"encoding/json"
	"encoding/pem"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"

	"github.com/rke2-steward/rke2-steward/internal/base/testtree"
)

func TestFilesAsPeopleSaveThemGiveTheSamePlan(t *testing.T) {
	server := httptest.NewTLSServer(nil)
	server.Close()
	clean := testtree.Files{
		"steward.yaml": "registries: {configs: {a.example.test: {auth: {username: u, password_file: /password}}}}\n" +
			"authentication: {jwt: [{issuer: {url: 'https://a.test', audiences: [a], certificateAuthorityFile: /ca}, claimMappings: {username: {claim: sub, prefix: 'a:'}}}]}\n",
		"config.yaml": "token: abc\nkube-apiserver-arg: [event-ttl=2h]\n# auth-flag-changed\n",
		"/password":   "s3cret\n",
		"/ca":         string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})),
	}
	planWith := func(path, text string) string {
		root := testtree.Dir(t, clean)
		if err := testtree.Write(root, testtree.Files{path: text}); err != nil {
			t.Fatal(err)
		}
		output, _ := exec.Command("rke2-steward", "plan", "-o", "json", "--root", root, "--rke2-version=v1.34.1+rke2r1").Output()
		var plan struct {
			Revision string
			Findings []struct{ Code, Severity string }
		}
		if err := json.Unmarshal(output, &plan); err != nil || plan.Revision == "" {
			t.Fatalf("%v: %s", err, output)
		}
		summary, _ := json.Marshal(plan)
		return string(summary)
	}
	want := planWith("/password", clean["/password"])
	for path, text := range clean {
		for _, saved := range []string{strings.ReplaceAll(text, "\n", "\r"), strings.ReplaceAll(text, "\n", "\r\n"), text + "  \n\n"} {
			if got := planWith(path, saved); got != want {
				t.Errorf("with %s as %q:\n%s, want\n%s", path, saved, got, want)
			}
		}
	}
	if got := planWith("/password", "s3cret \n"); !strings.Contains(got, `{"Code":"invalid-value","Severity":"warning"}`) {
		t.Errorf("a space after the password draws no warning: %s", got)
	}
}
