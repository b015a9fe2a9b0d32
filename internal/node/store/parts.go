package store

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

const (
	// partsDir has a file for each large piece of the state that grows with the policy. So the state's own file stays small.
	partsDir = Dir + "/parts"
	// sparePartsDir has those of the spare file, less the earlier deployments.
	sparePartsDir = RuntimeDir + "/.parts"
	// largestInLine is in bytes. With a usual policy no piece is larger, and the state's file is all there is.
	largestInLine = 8 << 10
)

// PartName is the SHA-256 of a part's content. It is empty for a part that is in line.
type PartName string

func (n PartName) in(dir string) string { return dir + "/" + string(n) }

func nameOf(data []byte) PartName { return PartName(fmt.Sprintf("%x", sha256.Sum256(data))) }

type partNames struct {
	Current PartName `json:"current,omitempty"`
	From    PartName `json:"from,omitempty"`
	To      PartName `json:"to,omitempty"`
	Expect  PartName `json:"expect,omitempty"`
}

type part interface {
	deploy.Content | Expectation
}

func readPart[T part](files hostfs.Reader, dir string, name PartName, into *T) error {
	if name == "" {
		return nil
	}
	file := files.ReadWhole(name.in(dir))
	if file.Err != nil {
		return unreadable(file)
	}
	if nameOf(file.Data) != name {
		return fmt.Errorf("%s has been changed", file.Path)
	}
	return json.Unmarshal(file.Data, into)
}

// movePart writes a large value as a part, and leaves it empty.
func movePart[T part](s Store, dir string, value *T, name *PartName) error {
	data, err := json.Marshal(value)
	if err != nil || len(data) <= largestInLine {
		return err
	}
	var empty T
	*value, *name = empty, nameOf(data)
	return s.writeIfChanged(name.in(dir), data)
}

func (d *document) readParts(files hostfs.Reader) error {
	err := readPart(files, d.partsDir, d.Parts.Current, &d.Current.Content)
	if err != nil || d.Journal == nil {
		return err
	}
	// A change usually begins at the current deployment, and one copy of that is enough.
	if d.Parts.From != "" && d.Parts.From == d.Parts.Current {
		d.Journal.From.Content = d.Current.Content
	} else {
		err = readPart(files, d.partsDir, d.Parts.From, &d.Journal.From.Content)
	}
	return errors.Join(
		err,
		readPart(files, d.partsDir, d.Parts.To, &d.Journal.To.Content),
		readPart(files, d.partsDir, d.Parts.Expect, &d.Journal.Expect),
	)
}

// writeParts returns the document that is left of a state. It changes nothing that the state points at.
func (s Store) writeParts(dir string, state State) (document, error) {
	d := document{Format: format, State: state, partsDir: dir}
	err := movePart(s, dir, &d.Current.Content, &d.Parts.Current)
	if err != nil || state.Journal == nil {
		return d, err
	}
	d.Journal = new(*state.Journal)
	err = cmp.Or(
		movePart(s, dir, &d.Journal.From.Content, &d.Parts.From),
		movePart(s, dir, &d.Journal.To.Content, &d.Parts.To),
		movePart(s, dir, &d.Journal.Expect, &d.Parts.Expect),
	)
	return d, err
}

// writeEarlier does the same for the earlier deployments. It drops those whose part has gone with the store's folder.
func (s Store) writeEarlier(all []Earlier) ([]Earlier, error) {
	var kept []Earlier
	for _, earlier := range all {
		if earlier.Part != "" && s.fs.Stat(earlier.Part.in(partsDir)).Missing() {
			continue
		}
		if err := movePart(s, partsDir, &earlier.Content, &earlier.Part); err != nil {
			return nil, err
		}
		kept = append(kept, earlier)
	}
	return kept, nil
}

// removeOtherParts ignores errors, since every save tries again.
func (s Store) removeOtherParts(d document) {
	needed := []PartName{d.Parts.Current, d.Parts.From, d.Parts.To, d.Parts.Expect}
	for _, earlier := range d.Earlier {
		needed = append(needed, earlier.Part)
	}
	for _, delivery := range d.Deliveries {
		needed = append(needed, PartName(delivery.Replaced))
	}
	entries, _ := s.fs.List(d.partsDir)
	for _, entry := range entries {
		if name := PartName(entry.Name); !slices.Contains(needed, name) {
			_ = s.fs.Remove(name.in(d.partsDir))
		}
	}
}

// Recall returns an earlier deployment with its content.
func (e Earlier) Recall(files hostfs.Reader) (deploy.Deployment, error) {
	if err := readPart(files, partsDir, e.Part, &e.Content); err != nil {
		return deploy.Deployment{}, fmt.Errorf("revision %s is no longer kept: %w", e.Revision.Name(), err)
	}
	return e.Deployment, nil
}
