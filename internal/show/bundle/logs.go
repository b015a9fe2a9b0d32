package bundle

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/base/lineend"
	"github.com/rke2-steward/rke2-steward/internal/base/secret"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

const (
	// These keep a bundle small enough to attach.
	journalLines  = 2000
	logBytes      = 256 << 10
	startsOfAPod  = 3
	journalWithin = 30 * time.Second
)

// AddLogs adds the end of the journals, and of the logs of the kubelet, containerd and the static pods.
func (b *Bundle) AddLogs(ctx context.Context, node observe.Machine) {
	learnTokens(node)
	add := func(name, log string, err error) { b.Add("logs/"+name+".log", maskLog(node, log), err) }
	journals := map[string]string{"rke2-steward": "rke2-steward.service", "rehearsals": "rke2-steward-rehearsal-*", "rke2": node.Unit.Name}
	for _, name := range []string{"rke2-steward", "rehearsals", "rke2"} {
		log, err := journalOf(ctx, node, journals[name])
		add(name, log, err)
	}
	for _, path := range []string{"agent/logs/kubelet.log", "agent/containerd/containerd.log"} {
		log, err := hostfs.Tail(node.FS, node.Base.DataPath(path), logBytes)
		add(strings.TrimSuffix(filepath.Base(path), ".log"), log, err)
	}
	for _, pod := range rke2.StaticPods() {
		for i, path := range podLogs(node, pod.Name) {
			log, err := hostfs.Tail(node.FS, path, logBytes)
			add(fmt.Sprint(pod.Name, "-", i), log, err)
		}
	}
}

// learnTokens teaches the filter the tokens that RKE2 keeps by itself, or that its config names only by file.
func learnTokens(node observe.Machine) {
	named := []string{node.Base.Text("token-file"), node.Base.Text("agent-token-file")}
	kept := []string{node.Base.DataPath("server/token"), node.Base.DataPath("server/agent-token")}
	for _, path := range slices.Concat(named, kept) {
		node.Secrets.Learn("token: " + string(node.FS.Read(path).Data))
	}
}

func journalOf(ctx context.Context, node observe.Machine, unit string) (string, error) {
	if !node.Live {
		return "", errors.New("the journal is read only on a running node")
	}
	ctx, cancel := context.WithTimeout(ctx, journalWithin)
	defer cancel()
	command := exec.CommandContext(ctx, "journalctl", "--unit", unit, "--lines", fmt.Sprint(journalLines), "--output", "short-iso-precise", "--no-pager", "--all")
	output, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("journalctl --unit %s: %w", unit, err)
	}
	return string(output), nil
}

// podLogs has a file for each of the last starts of a static pod, the newest first. A pod that crashed is most often not the newest.
func podLogs(node observe.Machine, pod rke2.Program) []string {
	const podsDir = "/var/log/pods"
	var logs []hostfs.File
	pods, _ := node.FS.List(podsDir) // A node that has never run a pod has none.
	for _, entry := range pods {
		// The name ends in the pod's uid. The API server gives a pod a UUID, so only a static pod's uid has no dash.
		isStatic := !strings.Contains(entry.Name[strings.LastIndex(entry.Name, "_")+1:], "-")
		if !isStatic || !strings.HasPrefix(entry.Name, "kube-system_"+string(pod)+"-") {
			continue
		}
		dir := filepath.Join(podsDir, entry.Name, string(pod))
		starts, _ := node.FS.List(dir)
		for _, start := range starts {
			if filepath.Ext(start.Name) == ".log" {
				logs = append(logs, node.FS.Stat(filepath.Join(dir, start.Name)))
			}
		}
	}
	slices.SortFunc(logs, func(a, b hostfs.File) int { return b.Modified.Compare(a.Modified) })
	var paths []string
	for _, log := range logs[:min(len(logs), startsOfAPod)] {
		paths = append(paths, log.Path)
	}
	return paths
}

var (
	// hasContent matches a line that may carry a whole object, and so a Secret: an audit event that could not be written, a
	// body that a high log level shows, or the spec of a container that failed to start.
	hasContent = regexp.MustCompile(`"auditID"|\bAUDIT: |(?i:(request|response) body)|EnvVar\{`)
	// runtimePrefix is what the container runtime puts before each line of a pod's. P marks a long line's part that is not its last.
	runtimePrefix = regexp.MustCompile(`^\S+ std(?:out|err) [PF] `)
	// credential matches a JWT, a bootstrap token, or what follows the scheme of an Authorization header.
	credential = regexp.MustCompile(`eyJ[\w-]{8,}\.[\w.-]+|\b[a-z0-9]{6}\.[a-z0-9]{16}\b|\b(?:Bearer|Basic) [\w.~+/=-]{8,}`)
	// oddLogin matches the login of a proxy or an endpoint, also one that is too malformed to pass for a URL's, or broken over two lines.
	oddLogin = regexp.MustCompile(`(?i)((?:proxy|endpoint)["']?\s*[=:]\s*|^\s+).*@`)
	// inProse matches a word with a digit in it after a secret's name, as in "wrong password s3cret".
	inProse = regexp.MustCompile(`(?i)(\b(?:password|token|secret) +)\S*\d\S*`)
	// keyGoesOn matches a line of a PEM block that is not its last.
	keyGoesOn = regexp.MustCompile(`(?:-----BEGIN [A-Z ]+-----|[A-Za-z0-9+/]{64})$`)
)

// maskLog takes out of another program's log what looks like a secret, and the node's own secrets.
func maskLog(node observe.Machine, log string) string {
	var masked strings.Builder
	// A log that was cut to size may begin in the middle of anything.
	wasCut := len(log) > logBytes/2
	isInKey, isInContent, followsPart := false, wasCut, wasCut
	for line := range strings.Lines(log) {
		line = lineend.Trim(line)
		prefix := runtimePrefix.FindString(line)
		// Kubernetes and etcd log to standard error. An API server's standard output may be its audit log.
		if strings.Contains(prefix, " stdout ") {
			continue
		}
		isPart := strings.HasSuffix(prefix, " P ")
		// klog indents the further lines of an entry.
		isIndented := strings.IndexAny(line[len(prefix):], " \t") == 0
		isInContent = isInContent && isIndented || isPart || followsPart || hasContent.MatchString(line)
		isInKey = isInKey || strings.Contains(line, "-----BEGIN ")
		switch {
		case isInKey:
			masked.WriteString("(a line of a key or a certificate is left out)\n")
		case isInContent:
			masked.WriteString("(a line that may have an object's content is left out)\n")
		default:
			masked.WriteString(maskLine(line) + "\n")
		}
		isInKey, followsPart = isInKey && keyGoesOn.MatchString(line), isPart
	}
	return node.Redact(masked.String())
}

func maskLine(line string) string {
	line = credential.ReplaceAllString(line, secret.Masked)
	line = oddLogin.ReplaceAllString(line, "${1}"+secret.Masked+"@")
	line = inProse.ReplaceAllString(line, "${1}"+secret.Masked)
	return secret.Mask(line)
}
