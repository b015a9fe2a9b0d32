package policy

import (
	"bytes"
	"os"
	"regexp"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"sigs.k8s.io/yaml"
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
