package audit

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"

	upstream "k8s.io/apiserver/pkg/apis/audit"
)

// Event is as much of an event as a proof needs. One in the legacy format has only its Line.
type Event struct {
	ID            string            `json:"auditID"`
	Level         Level             `json:"level"`
	Stage         upstream.Stage    `json:"stage"`
	Annotations   map[string]string `json:"annotations"`
	RequestObject json.RawMessage   `json:"requestObject"`
	Line          []byte            `json:"-"`
}

// Completes reports whether the event is the last of its request.
func (e Event) Completes() bool { return e.Stage == upstream.StageResponseComplete }

// Follower reads what is added to a log, also across a rotation.
type Follower struct {
	path   string
	file   *os.File
	offset int64
}

// Follow begins at the present end of a log. Close it when done.
func Follow(path string) (*Follower, error) {
	file, err := openLog(path)
	if err != nil {
		return nil, err
	}
	end, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &Follower{path: path, file: file, offset: end}, nil
}

// openLog does not wait for a writer, should someone have put a pipe in the log's place.
func openLog(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
}

// Close closes the log.
func (f *Follower) Close() error { return f.file.Close() }

// Next returns the events with a mark in their line that have been added since the last call.
func (f *Follower) Next(mark string) ([]Event, error) {
	// The old file is read after the new one is seen, so that none of its last lines is missed.
	atPath, pathErr := os.Stat(f.path)
	opened, err := f.file.Stat()
	if err != nil {
		return nil, err
	}
	if opened.Size() < f.offset {
		f.offset = 0 // It was truncated.
	}
	events, err := f.read(mark, opened.Size())
	if err != nil || pathErr != nil || os.SameFile(atPath, opened) {
		return events, err
	}
	next, err := openLog(f.path)
	if err != nil {
		return events, err
	}
	_ = f.file.Close() // It was only read.
	f.file, f.offset = next, 0
	return events, nil
}

// read stops at a size, since a busy server may write as fast as this reads. It skips lines that are too long to be a canary's.
func (f *Follower) read(mark string, size int64) (events []Event, err error) {
	const longestLine = 256 << 10
	lines := bufio.NewReaderSize(io.NewSectionReader(f.file, f.offset, size-f.offset), longestLine)
	for {
		line, err := lines.ReadSlice('\n')
		switch {
		case errors.Is(err, io.EOF):
			return events, nil // A line that is half written is read again next time.
		case err == nil && bytes.Contains(line, []byte(mark)):
			events = append(events, eventOf(line))
		case err != nil && !errors.Is(err, bufio.ErrBufferFull):
			return events, err
		}
		f.offset += int64(len(line))
	}
}

func eventOf(line []byte) Event {
	var event Event
	// In a pod's log, the runtime has put the time before it.
	if start := bytes.IndexByte(line, '{'); start < 0 || json.Unmarshal(line[start:], &event) != nil {
		event = Event{}
	}
	event.Line = bytes.Clone(line)
	return event
}

var eventStart = regexp.MustCompile(`^(\{"kind":"Event","apiVersion":"audit\.k8s\.io/|\S+ AUDIT: id=")`)

// BeginsWithEvent reports whether the first bytes of a file are those of an API server's audit log, in either format.
func BeginsWithEvent(head []byte) bool { return eventStart.Match(head) }

var rotationStamp = regexp.MustCompile(`^\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d\.\d{3}$`)

// IsRotationOf reports whether the API server takes a file beside its log for an old part of that log. It deletes those in time.
func IsRotationOf(log, name string) bool {
	extension := filepath.Ext(log)
	stem := strings.TrimSuffix(filepath.Base(log), extension)
	stamp, hasStem := strings.CutPrefix(strings.TrimSuffix(name, ".gz"), stem+"-")
	stamp, hasExtension := strings.CutSuffix(stamp, extension)
	return hasStem && hasExtension && rotationStamp.MatchString(stamp)
}
