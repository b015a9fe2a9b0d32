package check_test

import (
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/rke2-steward/rke2-steward/internal/base/clock"
	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/base/testtree"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/show/inspect"
)

// A setting is one line of config: a key and one value.
type setting struct{ key, value string }

func settings(lines string) (all []setting) {
	for line := range strings.Lines(strings.TrimSpace(lines)) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), ": ")
		all = append(all, setting{key, value})
	}
	return all
}

var (
	goodSettings = settings(`
		cluster-cidr: 10.60.0.0/16
		cluster-dns: 10.43.0.10
		cluster-domain: site.local
		cni: cilium
		cni: calico
		control-plane-resource-requests: kube-apiserver-memory=2Gi
		control-plane-resource-limits: etcd-memory=1Gi
		disable: rke2-metrics-server
		egress-selector-mode: cluster
		etcd-arg: quota-backend-bytes=4000000000
		etcd-arg: log-level=debug
		etcd-snapshot-retention: 10
		ingress-controller: traefik
		kube-apiserver-arg: request-timeout=2m
		kube-apiserver-arg: tls-min-version=VersionTLS13
		kube-controller-manager-arg: terminated-pod-gc-threshold=10
		kube-proxy-arg: proxy-mode=ipvs
		kube-scheduler-arg: leader-elect=false
		kubelet-arg: max-pods=200
		kubelet-arg: eviction-hard=memory.available<1Gi
		kubelet-arg: system-reserved=memory=1Gi
		kubelet-arg: feature-gates=GracefulNodeShutdown=true
		node-label: site=north
		node-taint: pool=batch:NoSchedule
		selinux: true
		tls-san: api.example.test`)
	badSettings = settings(`
		cluster-init: true
		cluster-dnat: true
		flannel-backend: none
		terminated-pod-gc-threshold: 10
		max-pods: 200
		quota-backend-bytes: 1000
		disable: rke2-kube-proxy
		disable: metrics-server
		disable-kube-proxy: true
		etcd-arg: cert-file=/a
		kube-proxy-arg: strict-arp=true
		kube-scheduler-arg: port=0
		kubelet-arg: cloud-config=/a
		kubelet-arg: feature-gates=CPUManager=true
		node-label: node-role.kubernetes.io/storage=true
		server: https://lb.example.test:6443`)
)

var wordOfSetting = regexp.MustCompile(`[A-Za-z][A-Za-z.-]{4,}`)

// drawSetting returns a setting as it is meant, or with one of the slips that people make.
func drawSetting(t *rapid.T) setting {
	drawn := rapid.SampledFrom(goodSettings).Draw(t, "setting")
	misspelt := func(text string) string {
		words := wordOfSetting.FindAllStringIndex(text, -1)
		if words == nil {
			return text
		}
		word := rapid.SampledFrom(words).Draw(t, "word")
		at := rapid.IntRange(word[0]+1, word[1]-2).Draw(t, "letter")
		return text[:at] + text[at+1:]
	}
	switch rapid.IntRange(0, 4).Draw(t, "slip") {
	case 1:
		drawn.key = misspelt(drawn.key)
	case 2:
		drawn.value = misspelt(drawn.value)
	case 3:
		if strings.HasSuffix(drawn.key, "-arg") {
			drawn.key = rapid.SampledFrom(rke2.Components()[:6]).Draw(t, "component").ArgKey
		}
	case 4:
		drawn = rapid.SampledFrom(badSettings).Draw(t, "bad")
	}
	return drawn
}

var (
	quoted       = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)
	meansFix     = regexp.MustCompile(`^did you mean (\S+)\?$`)
	replacesFix  = regexp.MustCompile(`^replace (".*") with (".*")`)
	removesFix   = regexp.MustCompile(`^(it is a key of k3s: |check the spelling, or )?remove it\b`)
	movesFix     = regexp.MustCompile(`^move it to (\S+)$`)
	becomesItem  = regexp.MustCompile(`write it as an item of (\S+), name=value$`)
	appendingFix = regexp.MustCompile(`^write (\S+\+) to add`)
)

// follow does to a setting what a finding's fix says. It reports false if that is no instruction that can be followed to the letter.
func follow(found finding.Finding, s setting) (setting, bool) {
	unquote := func(text string) string {
		bare, _ := strconv.Unquote(text)
		return bare
	}
	if match := meansFix.FindStringSubmatch(found.Fix); match != nil {
		if found.Code == finding.UnknownKey {
			return setting{match[1] + s.key[len(strings.TrimSuffix(s.key, "+")):], s.value}, true
		}
		words := quoted.FindAllString(found.Message, -1)
		return setting{s.key, strings.Replace(s.value, unquote(words[len(words)-1]), match[1], 1)}, true
	}
	if match := replacesFix.FindStringSubmatch(found.Fix); match != nil {
		return setting{s.key, strings.Replace(s.value, unquote(match[1]), unquote(match[2]), 1)}, true
	}
	if match := movesFix.FindStringSubmatch(found.Fix); match != nil {
		return setting{match[1] + "+", s.value}, true
	}
	if match := becomesItem.FindStringSubmatch(found.Fix); match != nil {
		return setting{match[1] + "+", s.key + "=" + s.value}, true
	}
	if match := appendingFix.FindStringSubmatch(found.Fix); match != nil {
		return setting{match[1], s.value}, true
	}
	return setting{}, removesFix.MatchString(found.Fix)
}

func TestFollowingAFixRemovesTheFindingAndAddsNoError(t *testing.T) {
	testtree.Seed(t, 1500)
	base, followed := t.TempDir(), map[finding.Code]int{}
	version, _ := rke2.ParseVersion("v1.34.1+rke2r1")
	rapid.Check(t, func(t *rapid.T) {
		root, err := os.MkdirTemp(base, "")
		if err != nil {
			t.Fatal(err)
		}
		check := func(config map[string]setting) finding.List {
			tree := files{"config.yaml": "token: a\n"}
			for path, s := range config {
				tree[path] = ""
				if s.key != "" {
					tree[path] = fmt.Sprintf("%s: %q\n", s.key, s.value)
				}
			}
			if err := testtree.Write(root, tree); err != nil {
				t.Fatal(err)
			}
			node, err := (&observe.Observer{Clock: clock.System{}, FS: hostfs.New(root), Version: version}).Observe(t.Context(), nil)
			if err != nil {
				t.Fatal(err)
			}
			return inspect.Check(node)
		}
		// The first file is right, and the second may have a slip.
		const first, second = rke2.DefaultConfigFile + ".d/10.yaml", rke2.DefaultConfigFile + ".d/20.yaml"
		config := map[string]setting{first: rapid.SampledFrom(goodSettings).Draw(t, "first"), second: drawSetting(t)}
		before := check(config)
		for _, found := range before {
			fixed, canFollow := follow(found, config[found.File])
			if !canFollow {
				continue
			}
			followed[found.Code]++
			edited := maps.Clone(config)
			edited[found.File] = fixed
			for _, left := range check(edited) {
				isSame := func(other finding.Finding) bool { return other.Code == left.Code && other.Message == left.Message }
				if isSame(found) || left.Severity == finding.Error && !slices.ContainsFunc(before, isSame) {
					t.Fatalf("%v has\n%v\nand then %v has\n%v", config, found, edited, left)
				}
			}
		}
	})
	if len(followed) < 8 {
		t.Errorf("too few kinds of fix were followed: %v", followed)
	}
}
