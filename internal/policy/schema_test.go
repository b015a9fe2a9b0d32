package policy

import (
	"bytes"
	"encoding/json"
	"maps"
	"os"
	"regexp"
	"slices"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"sigs.k8s.io/yaml"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
)

func validator(t *testing.T) func(policy string) error {
	data, err := JSONSchema()
	if err != nil {
		t.Fatal(err)
	}
	compiler := jsonschema.NewCompiler()
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(data))
	if err != nil || compiler.AddResource("schema.json", document) != nil {
		t.Fatal(err)
	}
	compiled := compiler.MustCompile("schema.json")
	return func(policy string) error {
		data, err := yaml.YAMLToJSON([]byte(policy))
		if err != nil {
			t.Fatalf("%q: %v", policy, err)
		}
		value, _ := jsonschema.UnmarshalJSON(bytes.NewReader(data))
		return compiled.Validate(value)
	}
}

func TestEditorsTakeWhatTheStewardTakes(t *testing.T) {
	validate := validator(t)
	reference, err := os.ReadFile("../../docs/reference/policy.md")
	if err != nil {
		t.Fatal(err)
	}
	policies := append(spellings(),
		"podSecurity: {enforce: Baseline, audit: 'restricted:latest', exempt: {presets: 'Rancher, istio'}}",
		"restart: {mode: Manual, timeout: 1h30m, maxPerHour: '3', maxUnavailable: 10%, onConfigChange: 'yes', windows: 02:00-03:00}",
		"admission: {configure: {eventratelimit: {limits: {type: Server, qps: 1, burst: 1}}}}",
		"restart: {maxUnavailable: 2, onConfigChange: true}\nadmission:\nversion: '1'",
		"namespaces: {123: {podSecurity: privileged}}\nregistries: {configs: {a.test: {auth: {username: a, password: 1234}}}}",
	)
	for _, match := range regexp.MustCompile("(?s)```yaml\n(# steward.yaml\n.*?)```").FindAllSubmatch(reference, -1) {
		policies = append(policies, string(match[1]))
	}
	for _, policy := range policies {
		digestOf(t, policy)
		if err := validate(policy); err != nil {
			t.Errorf("%q: %v", policy, err)
		}
	}
}

func TestEditorsMarkWhatTheStewardRefuses(t *testing.T) {
	validate := validator(t)
	for _, policy := range []string{
		"podSecurty: {}", "version: 2", "target: both", "namespaces: [a]", "namespaces: {a: {nodeSelectr: a=b}}",
		"podSecurity: {enforce: strict}", "podSecurity: {enforce: true}", "podSecurity: {warn: 'baseline:1'}", "podSecurity: {exempt: {presets: [ranch]}}",
		"admission: {configure: {EventRateLimit: {limit: []}}}", "admission: {configure: {EventRateLimit: {limits: [{qps: many}]}}}",
		"admission: {configure: {EventRateLimt: {}}}", "admission: {configure: {PodSecurity: {}}}",
		"restart: {mode: never}", "restart: {timeout: 10}", "restart: {maxPerHour: 0}", "restart: {maxUnavailable: half}", "restart: {onConfigChange: maybe}",
		"waive: {yaml-invalid: please}", "registries: {configs: {a.test: {tls: {insecure: true}}}}",
	} {
		if decoded, _ := Decode("p.yaml", []byte(policy)); decoded != nil || validate(policy) == nil {
			t.Errorf("%q: the steward gives %v, and the schema %v", policy, decoded, validate(policy))
		}
	}
}

// described is what a walk needs of a JSON schema.
type described struct {
	Properties           map[string]described
	AdditionalProperties json.RawMessage
	Items                *described
	AnyOf                []described
}

// eachKey calls visit for every key, with a way to make a policy from the YAML of the map that holds it.
func (d described) eachKey(policyWith func(string) string, visit func(key string, policyWith func(string) string)) {
	children := maps.Clone(d.Properties)
	var free described
	if json.Unmarshal(d.AdditionalProperties, &free) == nil {
		children = map[string]described{"name": free}
	}
	for key, child := range children {
		visit(key, policyWith)
		child.eachKey(func(value string) string { return policyWith("{" + key + ": " + value + "}") }, visit)
	}
	for _, form := range d.AnyOf {
		form.eachKey(policyWith, visit)
	}
	if d.Items != nil {
		d.Items.eachKey(func(item string) string { return policyWith("[" + item + "]") }, visit)
	}
}

func TestEditorsMarkAKeyWithNoValueJustWhereTheStewardDoes(t *testing.T) {
	validate := validator(t)
	data, _ := JSONSchema()
	var root described
	if err := json.Unmarshal(data, &root); err != nil {
		t.Fatal(err)
	}
	keys := 0
	root.eachKey(func(policy string) string { return policy }, func(key string, policyWith func(string) string) {
		policy := policyWith("{" + key + ": null}")
		_, found := Decode("p.yaml", []byte(policy))
		_, without := Decode("p.yaml", []byte(policyWith("{}")))
		// What the policy lacks besides is refused with or without the key.
		isRefused := slices.ContainsFunc(found, func(f finding.Finding) bool {
			return !slices.ContainsFunc(without, func(other finding.Finding) bool { return other.Message == f.Message })
		})
		if isMarked := validate(policy) != nil; isMarked != isRefused {
			t.Errorf("%s: the editor marks it: %t; the steward finds %v", policy, isMarked, found)
		}
		keys++
	})
	if keys < 200 {
		t.Errorf("the walk met only %d keys", keys)
	}
}
