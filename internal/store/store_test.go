package store

import (
	"encoding/json"
	"errors"
	"os"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/rke2-steward/rke2-steward/internal/testtree"
)

func TestKeepingTheSameFileAgainMakesNoNewFolder(t *testing.T) {
	memory := New(testtree.New(t, nil))
	for i, content := range []string{"one", "one", "two"} {
		if _, err := memory.Keep(map[string][]byte{"/etc/f": []byte(content)}, time.Unix(int64(i), 0)); err != nil {
			t.Fatal(err)
		}
	}
	if saved, _ := memory.fs.List(savedDir); len(saved) != 2 {
		t.Error(saved)
	}
}

// The files in testdata were written by a release, on a lab node. They are never to be written anew.
func TestWhatAReleaseStoredOpensWhole(t *testing.T) {
	for _, name := range []string{"format-1-held.json", "format-1-changing.json"} {
		stored, err := os.ReadFile("testdata/" + name)
		if err != nil {
			t.Fatal(err)
		}
		state, err := New(testtree.New(t, testtree.Files{StateFile: string(stored)})).Load()
		if err != nil {
			t.Fatal(err)
		}
		anew := New(testtree.New(t, nil))
		var before, after any
		if err := errors.Join(anew.Save(state), json.Unmarshal(stored, &before), json.Unmarshal(anew.fs.Read(StateFile).Data, &after)); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(before, after); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}
