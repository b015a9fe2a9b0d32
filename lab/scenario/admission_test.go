package scenario_test

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rke2-steward/rke2-steward/lab/internal/rig"
)

// admissionCase is an admission file, the plugins to enable with it, and what the API server of each minor does then.
type admissionCase struct {
	file, plugins string
	verdicts      map[string]string
}

func admissionCases(t testing.TB) (cases []admissionCase) {
	dir, err := filepath.Abs("../../internal/judge/check/testdata/admission")
	must(t, err)
	for _, row := range strings.Split(strings.TrimSpace(readFile(t, dir+"/verdicts.tsv")), "\n")[1:] {
		fields := strings.Split(row, "\t")
		cases = append(cases, admissionCase{
			file:     filepath.Join(dir, fields[0]),
			plugins:  strings.TrimSuffix("NodeRestriction,"+fields[1], ",-"),
			verdicts: map[string]string{"1.25": fields[2], "1.34": fields[3]},
		})
	}
	return cases
}

// TestCheckAgreesWithRealAPIServers starts a real server on each admission case.
func TestCheckAgreesWithRealAPIServers(t *testing.T) {
	skipOutsideLab(t)
	lab, dir := rig.Lab{Progress: io.Discard}, t.TempDir()
	if output, err := exec.Command("go", "build", "-o", dir, "../../cmd/rke2-steward").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	needLab(t, 1)
	bench, err := lab.NewBench(t.Context(), dir)
	must(t, err)
	defer bench.Close()

	for _, minor := range []string{"1.25", "1.34"} {
		binaries, err := lab.Kubernetes(t.Context(), minor)
		must(t, err)
		for _, c := range admissionCases(t) {
			file, plugins, labelled := c.file, c.plugins, c.verdicts[minor]
			seen := behaviour(t, bench, binaries, file, plugins)
			errs, warnings := checkCounts(t, dir, minor, file, plugins)
			// That a setting is ignored does not show in a pod that is admitted.
			if seen != labelled && (seen != "ok" || labelled != "silently-ignored") {
				t.Errorf("%s on %s: the server's verdict is %s, and the label %s", filepath.Base(file), minor, seen, labelled)
			}
			if agrees := map[string]bool{"crash": errs > 0, "rejects-pods": errs+warnings > 0, "ok": errs == 0}; !agrees[seen] {
				t.Errorf("%s on %s: the server's verdict is %s, and check finds %d errors and %d warnings", filepath.Base(file), minor, seen, errs, warnings)
			}
		}
	}
}

func behaviour(t *testing.T, bench *rig.Bench, binaries, file, plugins string) string {
	server, err := bench.Start(t.Context(), binaries, "--admission-control-config-file="+file, "--enable-admission-plugins="+plugins)
	if errors.Is(err, rig.ErrExited) {
		return "crash"
	}
	must(t, err)
	defer server.Stop()
	_, _, err = server.Send("POST", "/api/v1/namespaces", `{"metadata":{"name":"dev"}}`)
	must(t, err)
	if _, err := offer(server.API, "dev", false); errors.Is(err, errRefused) {
		return "rejects-pods"
	} else if err != nil {
		t.Fatal(err)
	}
	return "ok"
}

func checkCounts(t *testing.T, binDir, minor, file, plugins string) (errs, warnings int) {
	root := t.TempDir()
	content, err := os.ReadFile(file)
	must(t, errors.Join(err, os.MkdirAll(root+"/etc/rancher/rke2", 0o755), os.WriteFile(root+"/etc/admission.yaml", content, 0o644),
		os.WriteFile(root+configPath, []byte("pod-security-admission-config-file: /etc/admission.yaml\nkube-apiserver-arg: enable-admission-plugins="+plugins), 0o644)))
	output, _ := exec.Command(binDir+"/rke2-steward", "check", "--root", root, "--rke2-version", minor, "-o", "json").Output()
	var report struct {
		Findings []struct{ Code, Severity string }
	}
	must(t, json.Unmarshal(output, &report))
	for _, found := range report.Findings {
		if found.Severity == "error" {
			errs++
		} else if found.Severity == "warning" && found.Code != "system-namespace-not-exempt" {
			warnings++
		}
	}
	return errs, warnings
}
