package rke2

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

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
