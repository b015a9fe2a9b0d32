package observe

import (
	"os"
	"strings"
	"testing"

	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/base/testtree"
)

func TestEveryWayInWhichAUserCouldChangeAFile(t *testing.T) {
	root := testtree.Dir(t, testtree.Files{
		"/etc/token":        "",
		"/etc/to-token":     "-> token",
		"/etc/through-home": "-> ../home/ada/link",
		"/etc/folder":       "-> /home/ada",
		"/etc/loop":         "-> loop",
		"/etc/open":         "",
		"/home/ada/link":    "-> /etc/token",
		"/tmp/roots":        "",
		"/tmp/link":         "-> /etc/token",
	})
	for path, mode := range map[string]os.FileMode{"/tmp": os.ModeSticky | 0o777, "/etc/open": 0o666} {
		if err := os.Chmod(root+path, mode); err != nil {
			t.Fatal(err)
		}
	}
	// The test need not run as root, so it says who owns what.
	stat := func(path string) hostfs.File {
		file := hostfs.New(root).Stat(path)
		file.UID = 0
		if strings.HasPrefix(file.Target, "/home/ada") {
			file.UID = 1000
		}
		return file
	}
	for path, want := range map[string]string{
		"/etc/token":        "",
		"/etc/to-token":     "",
		"/etc/loop":         "",
		"/tmp/roots":        "",
		"/etc/open":         "/etc/open",
		"/home/ada/link":    "/home/ada",
		"/etc/through-home": "/home/ada",
		"/etc/folder/link":  "/home/ada",
		"/tmp/link":         "/tmp",
		"/tmp/missing":      "/tmp",
	} {
		if got := writableByOthers(stat, path); got != want {
			t.Errorf("%s: %q, want %q", path, got, want)
		}
	}
}
