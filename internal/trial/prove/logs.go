package prove

import (
	"regexp"
	"strings"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

// passingTrouble matches exits that need be no fault of the config. If they go on, the proof runs out of time.
var passingTrouble = regexp.MustCompile(strings.Join([]string{
	// The old process still has the port.
	`address already in use`,
	// etcd is not there yet, or is too slow for one of the API server's hooks that write to it at start.
	`context deadline exceeded|context canceled|connection refused|etcdserver:|PostStartHook "[^"]+" failed`,
	// The API server has gone away, or has not loaded its roles yet.
	`(?i:leaderelection lost)|failed to wait for apiserver|is forbidden|connection reset|i/o timeout|handshake timeout|unable to handle the request`,
}, "|"))

// apiServerLog is the file to which the runtime writes the output of the API server that runs, or "".
func (s Subject) apiServerLog() string {
	var newest hostfs.File
	for _, path := range s.target.PodLogs(rke2.KubeAPIServer, s.Manifest) {
		if log := s.target.Files.Stat(path); log.Modified.After(newest.Modified) {
			newest = log
		}
	}
	return newest.Path
}

// lastWords finds the error with which a container of the manifest's pod exited, since the manifest was written.
// If a container runs now, running is when that one started.
func (s Subject) lastWords(name rke2.Program, manifest rke2.Manifest, running time.Time) (words string, crashed bool) {
	var newest time.Time
	for _, log := range s.target.PodLogs(name, manifest) {
		lines, last := errorOutput(s.tail(log), manifest.Written)
		hasEnded := running.IsZero() || last.Before(running)
		if said, found := rke2.LastError(lines); found && hasEnded && last.After(newest) {
			words, crashed, newest = said, true, last
		}
	}
	return words, crashed
}

// errorOutput returns what a container has written to standard error after some moment, and when it last did.
// Standard output may be the audit log, and a later part of a long line may begin with any user's text.
func errorOutput(log []string, after time.Time) (lines []string, last time.Time) {
	isLaterPart := false
	for _, line := range log {
		// The runtime's format is: time, stream, P for a part that is not the line's last, text.
		fields := strings.SplitN(line, " ", 4)
		if len(fields) < 4 || fields[1] != "stderr" {
			continue
		}
		logged, err := time.Parse(time.RFC3339Nano, fields[0])
		if err == nil && logged.After(after) && !isLaterPart {
			lines = append(lines, fields[3])
			last = logged
		}
		isLaterPart = fields[2] == "P"
	}
	return lines, last
}

// endsInError reads only the last entry of a log that outlives its writers. Anything after an
// error is from a later process, whose first lines are notes in no log format at all.
func endsInError(lines []string) (words string, found bool) {
	last := len(lines) - 1
	for last > 0 && strings.TrimLeft(lines[last], " \t") != lines[last] { // an entry's further lines are indented
		last--
	}
	return rke2.LastError(lines[max(last, 0):])
}

// tail returns the last lines of a log. An error may be followed by a long usage text or stack dump.
func (s Subject) tail(path string) []string {
	const most = 256 << 10
	text, _ := hostfs.Tail(s.target.Files, path, most) // A log that cannot be read names no error.
	return strings.Split(strings.TrimSpace(text), "\n")
}
