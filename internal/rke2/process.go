package rke2

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/procfs"
)

// Process is a kube-apiserver that runs on this machine.
type Process struct {
	PID     int
	Started time.Time
}

// Process finds the API server that runs the manifest: it has the manifest's
// flags, and mounts from the kubelet's folder for the manifest's uid.
func (m Manifest) Process() (Process, bool) {
	all, _ := procfs.AllProcs()
	for _, proc := range all {
		if name, _ := proc.Comm(); name != "kube-apiserver" {
			continue
		}
		var flags Flags
		args, _ := proc.CmdLine()
		for _, arg := range args[min(1, len(args)):] {
			flags = append(flags, ParseFlag(arg, m.Doc.Place))
		}
		mounts, _ := os.ReadFile(filepath.Join("/proc", strconv.Itoa(proc.PID), "mountinfo"))
		if !slices.Equal(flags.Args(), m.Flags.Args()) || !bytes.Contains(mounts, []byte("/"+m.UID+"/")) {
			continue
		}
		if stat, err := proc.Stat(); err == nil {
			seconds, _ := stat.StartTime()
			return Process{proc.PID, time.UnixMilli(int64(seconds * 1000))}, true
		}
	}
	return Process{}, false
}

var (
	fatalLine  = regexp.MustCompile(`^(Error: |error: |panic: |fatal error: |F\d{4} )|"command failed"|level=fatal`)
	klogPrefix = regexp.MustCompile(`^[IWEF]\d{4} [\d:.]+ +\d+ \S+\] `)
	quotedErr  = regexp.MustCompile(`(?:"command failed" err|level=fatal msg)=("(?:[^"\\]|\\.)*")`)
)

// LastError finds the words with which a Kubernetes component, or RKE2, exited.
func LastError(lines []string) (words string, found bool) {
	const longest = 600
	for i, line := range slices.Backward(lines) {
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
		return strings.ToValidUTF8(words[:min(len(words), longest)], ""), true
	}
	return "", false
}
