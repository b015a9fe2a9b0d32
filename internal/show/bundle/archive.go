// Package bundle makes the archive for a bug report. It holds only text, and all of that passes the filter for secrets.
package bundle

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/secret"
)

// folder is the one that the archive unpacks into.
const folder = "rke2-steward-bundle"

// Bundle is the files of a bug report. A part that cannot be had is noted, and keeps no other out.
type Bundle struct {
	files   []file
	missing []Missing
}

type file struct{ name, text string }

// Missing is a file that the bundle lacks.
type Missing struct {
	Name   string `json:"name"`
	Reason string `json:"reason"`
}

// Add takes a file, or else the reason why there is none.
func (b *Bundle) Add(name, text string, err error) {
	if err != nil {
		b.missing = append(b.missing, Missing{Name: name, Reason: err.Error()})
		return
	}
	b.files = append(b.files, file{name, text})
}

// Names lists the files that the bundle has.
func (b *Bundle) Names() []string {
	names := []string{}
	for _, file := range b.files {
		names = append(names, file.name)
	}
	return names
}

// Missing lists those that it lacks.
func (b *Bundle) Missing() []Missing { return append([]Missing{}, b.missing...) }

// Write writes the .tar.gz. It filters only now, so that a secret that was learnt last is hidden in the first file too.
func (b *Bundle) Write(out io.Writer, secrets *secret.Filter, now time.Time) error {
	compressed := gzip.NewWriter(out)
	archive := tar.NewWriter(compressed)
	for _, file := range append([]file{b.readme()}, b.files...) {
		var filtered bytes.Buffer
		_, _ = io.WriteString(secrets.Writer(&filtered), file.text) // A Buffer takes every write.
		header := &tar.Header{Name: path.Join(folder, file.name), Mode: 0o600, Size: int64(filtered.Len()), ModTime: now.Truncate(time.Second)}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		if _, err := filtered.WriteTo(archive); err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), compressed.Close())
}

func (b *Bundle) readme() file {
	var text strings.Builder
	text.WriteString("This is from `rke2-steward bundle`. Tokens, passwords and keys are masked.\n")
	text.WriteString("Names and addresses of nodes, namespaces, users and registries are not, so look it over before you share it.\n")
	for _, missing := range b.missing {
		fmt.Fprintf(&text, "\nThere is no %s: %s\n", missing.Name, finding.Printable(missing.Reason))
	}
	return file{"README.txt", text.String()}
}
