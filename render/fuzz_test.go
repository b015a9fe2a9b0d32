package render

import (
	"bytes"
	"slices"
	"testing"

	yamlv2 "gopkg.in/yaml.v2"

	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/policy"
)

// FuzzAnyPolicyOnAnyConfig takes the reader, the renderer and the block editor together.
func FuzzAnyPolicyOnAnyConfig(f *testing.F) {
	for _, config := range []string{"", "token: t\nkube-apiserver-arg:\n- v=2", "a: |\n  text\n...\n", "{\"profile\": \"cis\"}", "\xef\xbb\xbf---\r\n  cni: calico\r\n"} {
		f.Add(pinned+"podSecurity: {enforce: baseline, exempt: {usernames: ['no']}}\napiServer: {args: {a: 'b: c'}}", config)
		f.Add("audit: {preset: stig, rules: {level: None, users: a}, log: {path: '/a: b/c'}}\nauthentication: {jwt: {issuer: {url: 'x #y'}}}", config)
		f.Add("registries: {mirrors: {a.test: {rewrite: {'^x': y}}}}\nadmission: {configure: {EventRateLimit: {limits: {type: User, qps: 1, burst: 1}}}}", config)
	}
	f.Fuzz(func(t *testing.T, text, config string) {
		p, _ := policy.Decode(policy.Path, []byte(text))
		node := rke2.Read(hostfs.NewView(hostfs.New("/nonexistent")).With(hostfs.Edit{Path: rke2.DefaultConfigFile, After: append([]byte{}, config...)}), rke2.Hints{})
		if p == nil || node.Config.Problems.HasErrors() || node.Base.Problems.HasErrors() {
			return
		}
		result := For(Input{Policy: p, Node: node, Cluster: nil})
		placement, problems := Place(node, result.Deployment, false)
		if result.Findings.HasErrors() || problems != nil {
			return
		}
		after := node.With(placement.Edits...)
		if !bytes.Equal(after.OperatorsPart(rke2.DefaultConfigFile), node.OperatorsPart(rke2.DefaultConfigFile)) || after.Config.Revision() != result.Deployment.Revision {
			t.Errorf("the edits are %q", placement.Edits)
		}
		if again, _ := Place(after, result.Deployment, false); len(again.Edits) > 0 || For(Input{Policy: p, Node: after, Cluster: nil}).Deployment.Revision != result.Deployment.Revision {
			t.Errorf("a second pass makes %q, or another revision", again.Edits)
		}
		for name, data := range result.Deployment.Files {
			if err := yamlv2.Unmarshal(data, &yamlv2.MapSlice{}); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
		if result.Admission != nil && !slices.Equal(written(result).Security().Exempt["usernames"], result.Admission.Security().Exempt["usernames"]) {
			t.Errorf("the file is %s", result.Deployment.Files["admission.yaml"])
		}
	})
}
