package store

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/policy/restart"
)

// format is the one that this release writes. Within a format, fields are only ever added.
const format = 2

// document is a State as it is stored. What grows with the policy is in Parts, or else in line.
type document struct {
	Format int `json:"format"`
	State
	Parts partNames `json:"parts,omitzero"`

	partsDir string
}

func decode(file hostfs.File) (document, error) {
	var stored document
	err := json.Unmarshal(file.Data, &stored)
	switch {
	case stored.Format > format:
		return document{}, fmt.Errorf("%s has format %d, and this steward knows only %d; install a newer one", file.Path, stored.Format, format)
	case err != nil:
		return document{}, damaged(file.Path, errors.New("it is not the JSON of a state")) // the parser's error may quote a token
	case stored.Format < 1:
		return document{}, damaged(file.Path, errors.New("it names no format"))
	case stored.Format == 1:
		err = migrateFormat1(file.Data, &stored.State)
	}
	return stored, err
}

// migrateFormat1 fills in what format 1 said in another way. It has all parts in line, which needs no migration.
func migrateFormat1(data []byte, state *State) error {
	var old struct {
		Held struct{ Failed, Released, Kept bool }
	}
	if err := json.Unmarshal(data, &old); err != nil {
		return err
	}
	switch {
	case state.Held == nil:
	case old.Held.Kept:
		state.Held.Cause = NodeReleasedAsIs
	case old.Held.Released:
		state.Held.Cause = NodeReleased
	case old.Held.Failed:
		state.Held.Cause = PolicyFailed
		state.Failure = &Failure{Policy: state.Held.Policy, Reason: state.Held.Reason}
	default:
		state.Held.Cause = PersonWentBack
	}
	state.Restart = restart.InSource(state.Current.Source)
	return nil
}
