package change

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/node/store"
)

// inMidChange has the files of a fake server on which the release of format 2 was proving its fourth policy.
// That release wrote them, and they are never to be written anew. Only the reserve of disk space is left out.
const inMidChange = "testdata/format-2-changing"

// serverInMidChange returns that server with its daemon stopped. RKE2 has started with the new files, and the server holds the lock.
func serverInMidChange(t *testing.T) (*world, *machine) {
	w := newWorld(t, 1, 1, 0)
	m := w.servers[0]
	m.stopDaemon()
	m.disk.drop(store.Dir)
	w.elapsed = 2*time.Minute + 10*time.Second // just after the journal's last entry

	files := os.DirFS(inMidChange)
	err := fs.WalkDir(files, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(files, path)
		m.disk.put("/"+path, data)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	m.starts = 5 // The journal names the fifth start as the start before its restart.
	m.startRKE2()
	w.api.lease.Holder, w.api.lease.Since = m.name, m.Now()
	w.api.lease.ResourceVersion = w.api.changed()
	return w, m
}

// storedFields lists each value of the stored state by its path. A part's values stand in place of the part's name.
func (m *machine) storedFields() map[string]any {
	fields := map[string]any{}
	var add func(path string, value any)
	addFile := func(path, file string) {
		var value any
		if err := json.Unmarshal([]byte(m.disk.text(file)), &value); err != nil {
			m.world.t.Fatalf("%s: %v", file, err)
		}
		add(path, value)
	}
	add = func(path string, value any) {
		switch value := value.(type) {
		case map[string]any:
			for key, inner := range value {
				add(path+"/"+key, inner)
			}
		case []any:
			for i, inner := range value {
				add(fmt.Sprint(path, "/", i), inner)
			}
		default:
			if strings.HasPrefix(path, "/parts/") && strings.Count(path, "/") == 2 {
				addFile(path, fmt.Sprint(store.Dir, "/parts/", value))
				return
			}
			fields[path] = value
		}
	}
	addFile("", store.StateFile)
	return fields
}

func TestASaveKeepsEveryFieldOfFormat2(t *testing.T) {
	_, m := serverInMidChange(t)
	before, state := m.storedFields(), m.state()
	equal(t, "the phase", before["/journal/phase"], any("proving"))
	contains(t, fmt.Sprint(before), "/parts/to/files/audit.yaml")

	m.disk.drop(store.Dir)
	if err := store.New(m.disk).Save(state); err != nil {
		t.Fatal(err)
	}
	after := m.storedFields()
	for path, value := range before {
		equal(t, path, after[path], value)
	}
}

func TestAChangeThatFormat2LeftOpenIsFinished(t *testing.T) {
	w, m := serverInMidChange(t)
	config := m.config()
	m.is("changing")

	m.startDaemon()
	w.settle()
	m.is("live")
	equal(t, "the outcome", string(m.lastEvent().Outcome), "live")
	equal(t, "the events", len(m.state().History), 4)
	equal(t, "what runs", m.status().Running, "e59663e64340")
	equal(t, "config.yaml", m.config(), config)
	equal(t, "further restarts", m.restarts, 0)
	equal(t, "the lock's holder", w.api.lock().Holder, "")
}

func TestAChangeThatFormat2LeftOpenCanStillFail(t *testing.T) {
	w, m := serverInMidChange(t)
	m.loaded += fatal

	m.startDaemon()
	w.settle()
	m.is("held", fatalWords)
	equal(t, "what runs", m.status().Running, "6b4296ea82a0")
	equal(t, "the lock's holder", w.api.lock().Holder, "")
}
