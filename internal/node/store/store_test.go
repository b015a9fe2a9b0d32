package store

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/base/testtree"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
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

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// reloaded saves a state and reads it back, with the content of its earlier deployments.
func reloaded(t *testing.T, memory Store, state *State) *State {
	must(t, memory.Save(state))
	state, err := memory.Load()
	must(t, err)
	for i, earlier := range state.Earlier {
		recalled, err := earlier.Recall(memory.fs)
		must(t, err)
		state.Earlier[i] = Earlier{Deployment: recalled}
	}
	return state
}

// The files in testdata were written by the first release, on a lab node. They are never to be written anew.
func TestFormat1MigratesWhole(t *testing.T) {
	for _, name := range []string{"format-1-held.json", "format-1-changing.json"} {
		stored, err := os.ReadFile("testdata/" + name)
		must(t, err)
		memory := New(testtree.New(t, testtree.Files{StateFile: string(stored)}))
		state, err := memory.Load()
		must(t, err)
		state = reloaded(t, memory, state)
		if !strings.Contains(string(memory.fs.Read(StateFile).Data), `"format": 2`) || state.Restart == nil {
			t.Errorf("%s was not migrated", name)
		}

		var before, after map[string]any
		migrated, err := json.Marshal(state)
		must(t, errors.Join(err, json.Unmarshal(stored, &before), json.Unmarshal(migrated, &after)))
		if held, isHeld := before["held"].(map[string]any); isHeld {
			delete(held, "failed")
			before["failure"] = maps.Clone(held)
			held["cause"] = "failed"
		}
		delete(before, "format")
		delete(after, "restart")
		if diff := cmp.Diff(before, after); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}

func TestEachHoldOfFormat1GetsItsCause(t *testing.T) {
	for flags, want := range map[string]HoldCause{
		``: PersonWentBack, `,"failed":true`: PolicyFailed, `,"released":true`: NodeReleased, `,"released":true,"kept":true`: NodeReleasedAsIs,
	} {
		state, err := New(testtree.New(t, testtree.Files{StateFile: `{"format":1,"held":{"policy":"p"` + flags + `}}`})).Load()
		if err != nil || !state.HeldFor(want) {
			t.Errorf("%s: %+v, %v", flags, state, err)
		}
	}
}

func TestAStateOfAnySizeCanBeReadBack(t *testing.T) {
	huge := bytes.Repeat([]byte("x"), hostfs.MaxFileSize)
	format1 := `{"format":1,"current":{"policy":"p","files":{"a":"` + base64.StdEncoding.EncodeToString(huge) + `"}}}`
	memory := New(testtree.New(t, testtree.Files{StateFile: format1}))
	state, err := memory.Load()
	must(t, err)
	state = reloaded(t, memory, state)
	if size := len(memory.fs.Read(StateFile).Data); size > 1<<10 || !bytes.Equal(state.Current.Files["a"], huge) {
		t.Errorf("the state has %d bytes, and its file %d", size, len(state.Current.Files["a"]))
	}
}

func TestALongHistoryLeavesABoundedStoreAndNoOldSecret(t *testing.T) {
	memory, state := New(testtree.New(t, nil)), &State{}
	for i := range 150 {
		next := deploy.Deployment{Revision: deploy.Revision(fmt.Sprint(i))}
		next.Files = map[string][]byte{"plain": fmt.Append(make([]byte, largestInLine), i), "secret": []byte("hunter2")}
		next.Secrets = map[string]string{"secret": "digest"}
		state.Promote(next)
		state.Log(Event{Detail: strings.Repeat("long ", 10_000)})
		if i%50 == 49 {
			must(t, memory.Save(state))
		}
	}
	parts, _ := memory.fs.List(partsDir)
	withSecret := 0
	for _, part := range parts {
		withSecret += bytes.Count(memory.fs.Read(PartName(part.Name).in(partsDir)).Data, []byte(base64.StdEncoding.EncodeToString([]byte("hunter2"))))
	}
	if size := len(memory.fs.Read(StateFile).Data); size > 512<<10 || len(parts) != 11 || withSecret != 1 {
		t.Errorf("%d bytes and %d parts, of which %d have the secret", size, len(parts), withSecret)
	}
}

func TestAPartThatWasChangedIsNotUsed(t *testing.T) {
	memory, state := New(testtree.New(t, nil)), &State{}
	state.Current.Source = make([]byte, largestInLine)
	must(t, memory.Save(state))
	parts, _ := memory.fs.List(partsDir)
	must(t, memory.fs.Write(PartName(parts[0].Name).in(partsDir), []byte("{}")))
	if _, err := memory.Load(); !strings.Contains(fmt.Sprint(err), "has been changed") {
		t.Error(err)
	}
}

func TestTheSpareIsSmallAndNeedsNothingOfTheDisk(t *testing.T) {
	large := func(letter string) deploy.Deployment {
		return deploy.Deployment{Content: deploy.Content{Source: bytes.Repeat([]byte(letter), largestInLine)}}
	}
	memory := OnLiveNode(testtree.New(t, nil))
	saved := &State{Current: large("a"), Journal: &Record{From: large("a"), To: large("b")}}
	must(t, memory.Save(saved))
	if size := len(memory.fs.Read(spareFile).Data); size > 1<<10 {
		t.Errorf("the spare has %d bytes", size)
	}

	must(t, memory.fs.Remove(Dir))
	state, err := memory.Load()
	must(t, err)
	if !cmp.Equal(state.Current, saved.Current) || !cmp.Equal(state.Journal, saved.Journal) {
		t.Error("the change was not read back whole")
	}

	state.Journal = nil
	must(t, memory.Save(state))
	if left, _ := memory.fs.List(RuntimeDir); len(left) > 0 {
		t.Errorf("after the change, %s has %v", RuntimeDir, left)
	}
}

// rootsOnly is the store as any other user sees it.
type rootsOnly struct{ hostfs.FS }

func (rootsOnly) Read(path string) hostfs.File { return hostfs.File{Path: path, Err: syscall.EACCES} }

func TestAPauseThatCannotBeReadCountsAndSaysToRunAsRoot(t *testing.T) {
	note, err := New(rootsOnly{}).Paused()
	if note == "" || !strings.Contains(fmt.Sprint(err), "run this as root") {
		t.Error(note, err)
	}
}

func TestTheAbortFileOfFormat1IsARequestToUndo(t *testing.T) {
	memory, record := New(testtree.New(t, testtree.Files{undoFile: "user root\n"})), Record{Began: time.Unix(1, 0)}
	request := memory.UndoRequest(record)
	if request == nil {
		t.Fatal("there is no request")
	}
	record.UndoSeen = request.Made
	if memory.UndoRequest(record) != nil {
		t.Error("it counts twice")
	}
}
