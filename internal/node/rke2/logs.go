package rke2

import (
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
)

var (
	// fatalLine goes only by how a line begins. The rest of a line may quote what a user or a pod has written.
	fatalLine = regexp.MustCompile(`^(Error: |error: |panic: |fatal error: |F\d{4} ` +
		`|E\d{4} [\d:.]+ +\d+ \S+\] "(command failed|Error (starting|building|running) controllers?|Failed to start ContainerManager)"` +
		`|\{"ts":[\d.]+,"caller":"[^"]*","msg":"command failed"` +
		`|(time="[^"]*" )?level=fatal)`)
	klogPrefix = regexp.MustCompile(`^[IWEF]\d{4} [\d:.]+ +\d+ \S+\] `)
	quotedErr  = regexp.MustCompile(`(?:"command failed" err|level=fatal msg)=("(?:[^"\\]|\\.)*")`)
	// etcd logs JSON from 3.5 on, and a refused setting only as a warning. Before, a letter gave the level.
	etcdFatal     = regexp.MustCompile(`^\{"level":"(fatal|panic)"|^\{("\w+":"[^"]*",)*"msg":"failed to verify flags"`)
	olderEtcdExit = regexp.MustCompile(`^[\d: .-]+ (?:C \| \S+:|E \| etcdmain:) (.*)`)
)

func etcdError(line string) (words string, found bool) {
	if match := olderEtcdExit.FindStringSubmatch(line); match != nil {
		return match[1], true
	}
	var entry struct{ Msg, Error string }
	if !etcdFatal.MatchString(line) || json.Unmarshal([]byte(line), &entry) != nil {
		return "", false
	}
	return strings.TrimSuffix(entry.Msg+": "+entry.Error, ": "), true
}

// LastError finds the words with which a Kubernetes component, or RKE2, exited.
func LastError(lines []string) (words string, found bool) {
	const longest = 600
	for i, line := range slices.Backward(lines) {
		if said, isEtcds := etcdError(line); isEtcds {
			return finding.Clip(said, longest), true
		}
		if !fatalLine.MatchString(line) {
			continue
		}
		words = strings.TrimPrefix(klogPrefix.ReplaceAllString(line, ""), "Error: ")
		if match := quotedErr.FindStringSubmatch(line); match != nil {
			words, _ = strconv.Unquote(match[1])
		} else if strings.HasSuffix(line, "err=<") { // klog's form for an error of several lines
			words = strings.TrimSuffix(strings.Join(lines[i+1:], " "), ">")
		}
		words = strings.Join(strings.Fields(words), " ")
		return finding.Clip(words, longest), true
	}
	return "", false
}

var complaint = regexp.MustCompile(`^E\d{4} |^\{"ts":[\d.]+,.*"err":`)

// LastComplaint finds an error among the last lines of a component that is known to have exited. The controller manager
// and the kubelet exit from many places after an ordinary error line, while their other goroutines log a few more.
func LastComplaint(lines []string) (words string, found bool) {
	const lastLines, longest = 30, 600
	for _, line := range slices.Backward(lines[max(0, len(lines)-lastLines):]) {
		if complaint.MatchString(line) {
			return finding.Clip(klogPrefix.ReplaceAllString(line, ""), longest), true
		}
	}
	return "", false
}
