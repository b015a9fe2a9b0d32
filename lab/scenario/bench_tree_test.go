package scenario_test

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/testtree"
)

const builtBinary = "../../bin/rke2-steward"

// usualTree is a server with some of everything: at scale 1, 17 files and 20 namespaces.
func usualTree(b *testing.B, scale int) string {
	files := testtree.Files{
		"config.yaml":     "token: secret\npod-security-admission-config-file: /etc/rancher/rke2/admission.yaml\nkube-apiserver-arg: [event-ttl=2h]\n",
		"admission.yaml":  readFile(b, "../../internal/judge/check/testdata/admission/01-psa-valid.yaml"),
		"registries.yaml": "mirrors:\n  docker.io: {endpoint: ['https://cache.example.test']}\n",
		"steward.yaml":    "podSecurity: {enforce: restricted, exempt: {presets: [rancher]}}\npodNodeSelector: {default: env=general}\nnamespaces:\n",
	}
	for i := range 20 * scale {
		files["steward.yaml"] += fmt.Sprintf("  team-%d: {nodeSelector: team=t%[1]d, allowedSelectors: 'team=t%[1]d,disk=ssd', podSecurity: baseline}\n", i)
	}
	for i := range 17*scale - 4 - 10*scale {
		files[fmt.Sprintf("config.yaml.d/%03d.yaml", i)] = fmt.Sprintf("node-label+: [l%d=x]\ntls-san+: [name-%[1]d.example.test]\n", i)
	}
	for i := range 10 * scale {
		files[fmt.Sprintf("/var/lib/rancher/rke2/server/manifests/app-%d.yaml", i)] = fmt.Sprintf(
			"{apiVersion: apps/v1, kind: Deployment, metadata: {name: app, namespace: team-%d}, spec: {template: {spec: {containers: [{name: c, image: c}]}}}}\n", i)
	}
	return testtree.Dir(b, files)
}

func milliseconds(b *testing.B, args ...string) (took samples) {
	for range 40 {
		began := time.Now()
		if output, err := exec.Command(builtBinary, args...).CombinedOutput(); err != nil {
			b.Fatalf("%s: %v\n%s", strings.Join(args, " "), err, output)
		}
		took = append(took, time.Since(began).Seconds()*1000)
	}
	return took
}

// BenchmarkTree needs no lab, only `make build`. Its baseline is the same binary doing nothing.
func BenchmarkTree(b *testing.B) {
	measure(b, func(report *figures) {
		check := func(scale int) samples {
			root := []string{"--root", usualTree(b, scale), "--rke2-version", "v1.34.3+rke2r1"}
			if output, err := exec.Command(builtBinary, append(root, "apply")...).CombinedOutput(); err != nil {
				b.Fatalf("%v\n%s", err, output)
			}
			return milliseconds(b, append(root, "check")...)
		}
		start, usual, large := milliseconds(b, "version"), check(1), check(10)
		report.add("check --root, usual tree", usual.in("ms"), "version: "+start.in("ms"), "50 ms", usual.percentileAtMost(50, 50))
		report.add("check --root, ten times that", large.in("ms"), "", "10 times the usual", large.percentileAtMost(50, 10*usual.median()))
	}, func(report *figures) {
		binary, err := os.Stat(builtBinary)
		must(b, err)
		report.add("binary", fmt.Sprintf("%.1f MiB", float64(binary.Size())/mebibyte), "", "32 MiB", metIf(binary.Size() <= 32*mebibyte))
	})
}
