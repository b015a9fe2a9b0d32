package audit

import (
	"path/filepath"
	"regexp"
	"strings"
)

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
