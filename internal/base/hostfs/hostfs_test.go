package hostfs

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func TestAnEditKeepsModeAndSymlinkAndStaysInTheTree(t *testing.T) {
	root, outside := t.TempDir(), filepath.Join(t.TempDir(), "real")
	must(t, os.MkdirAll(root+filepath.Dir(outside), 0o755), os.WriteFile(root+outside, []byte("old"), 0o640),
		os.WriteFile(outside, []byte("host"), 0o644), os.Symlink(outside, root+"/link"))
	fs := New(root)
	must(t, fs.Apply(Edit{"/link", []byte("old"), []byte("new")}))

	host, _ := os.ReadFile(outside)
	left, _ := fs.List(filepath.Dir(outside))
	if file := fs.Read("/link"); string(file.Data) != "new" || !file.Symlink || file.Mode != 0o640 || string(host) != "host" || len(left) != 1 {
		t.Errorf("file %+v, host %q, folder %v", file, host, left)
	}
}

func TestNoPathLeadsOutOfTheTree(t *testing.T) {
	root := t.TempDir()
	must(t, os.MkdirAll(root+"/a/b", 0o755), os.WriteFile(root+"/a/f", nil, 0o600), os.Symlink("/a/b", root+"/link"), os.Symlink("../../..", root+"/a/up"))
	for path, want := range map[string]string{"/..": "/", "/a/../../a/f": "/a/f", "/link/../f": "/a/f", "/link/": "/a/b", "/a/up": "/", "/a/up/..": "/", "": "/"} {
		if file := New(root).Stat(path); file.Err != nil || file.Target != want {
			t.Errorf("%q leads to %q, %v", path, file.Target, file.Err)
		}
	}
}

func TestASaveInBetweenIsKept(t *testing.T) {
	root := t.TempDir()
	fs := New(root)
	for _, expected := range [][]byte{[]byte("ours"), nil} {
		must(t, os.WriteFile(root+"/f", []byte("ours"), 0o600))
		// The other save comes after our own comparison, just before the swap.
		err := fs.stage("/f", []byte("new"), func(temp, target string) error {
			must(t, os.WriteFile(target, []byte("theirs"), 0o600))
			return swap(temp, target, expected)
		})
		if got := string(fs.Read("/f").Data); !errors.Is(err, ErrChanged) || got != "theirs" {
			t.Errorf("%v, and the file holds %q", err, got)
		}
	}
}

func TestAWriterThatHasTheFileOpenLosesNothing(t *testing.T) {
	root := t.TempDir()
	fs := New(root)
	must(t, os.WriteFile(root+"/f", []byte("first"), 0o600))
	for _, after := range [][]byte{[]byte("ours"), nil} {
		before := fs.Read("/f").Data
		writer, err := os.OpenFile(root+"/f", os.O_WRONLY|os.O_APPEND, 0)
		must(t, err)
		err = fs.Apply(Edit{"/f", before, after})
		_, writeErr := writer.WriteString("+")
		must(t, writeErr, writer.Close())
		if got := string(fs.Read("/f").Data); !errors.Is(err, ErrChanged) || got != string(before)+"+" {
			t.Errorf("%v, and the file holds %q", err, got)
		}
	}
}

func TestAWriterThatOpensJustBeforeTheSwapLosesNothing(t *testing.T) {
	root := t.TempDir()
	must(t, os.WriteFile(root+"/f", []byte("first"), 0o600))
	var writer *os.File
	err := New(root).stage("/f", []byte("ours"), func(temp, target string) (err error) {
		writer, err = os.OpenFile(target, os.O_WRONLY|os.O_APPEND, 0)
		must(t, err)
		return swap(temp, target, []byte("first"))
	})
	_, writeErr := writer.WriteString("+")
	must(t, writeErr, writer.Close())
	if got := string(New(root).Read("/f").Data); !errors.Is(err, ErrChanged) || got != "first+" {
		t.Errorf("%v, and the file holds %q", err, got)
	}
}

func TestAFullDiskLeavesTheFileAsItWas(t *testing.T) {
	root := t.TempDir()
	must(t, os.WriteFile(root+"/f", []byte("old"), 0o600))
	var limit syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit), syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 4, Max: limit.Max}))
	err := New(root).Write("/f", []byte("more than fits"))
	must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit))

	left, _ := New(root).List("/")
	if got := string(New(root).Read("/f").Data); err == nil || err.Error() != "cannot write /f: file too large" || got != "old" || len(left) != 1 {
		t.Errorf("%v; the file holds %q, and the folder %v", err, got, left)
	}
}

func TestBeingWritten(t *testing.T) {
	root := t.TempDir()
	file, err := os.Create(root + "/f")
	must(t, err)
	open := New(root).BeingWritten("/f")
	must(t, file.Close())
	if closed := New(root).BeingWritten("/f"); !open || closed {
		t.Errorf("while open: %t; once closed: %t", open, closed)
	}
}

func TestAPipeDoesNotBlockARead(t *testing.T) {
	root := t.TempDir()
	must(t, syscall.Mkfifo(root+"/f", 0o600))
	if file := New(root).Read("/f"); file.Data != nil || file.Err != nil {
		t.Errorf("%+v", file)
	}
}

func TestAViewStandsStill(t *testing.T) {
	root := t.TempDir()
	must(t, os.WriteFile(root+"/a", []byte("1"), 0o600))
	view := NewView(New(root))
	view.Read("/a")
	must(t, os.WriteFile(root+"/a", []byte("2"), 0o600))
	after := view.With(Edit{Path: "/a"}, Edit{Path: "/b", After: []byte("3")})
	if entries, _ := after.List("/"); string(view.Read("/a").Data) != "1" || after.Exists("/a") || len(entries) != 1 || entries[0].Name != "b" {
		t.Errorf("the view has %q, and after the edits %v", view.Read("/a").Data, entries)
	}
}
