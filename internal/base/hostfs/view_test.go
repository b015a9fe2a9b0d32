package hostfs_test

import (
	"os"
	"testing"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/base/testtree"
)

func TestAFileThatIsBeingEmptiedDoesNotPassForUnchanged(t *testing.T) {
	root := testtree.Dir(t, testtree.Files{"/file": ""})
	view := hostfs.NewView(hostfs.New(root))
	view.Stat("/file")

	// This is how a file looks between its truncation and the stamp for that.
	began := time.Now()
	writer, err := os.OpenFile(root+"/file", os.O_WRONLY, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer writer.Close()
	if read, stat := view.Read("/file").Changed, view.Stat("/file").Changed; read.Before(began) || stat.Before(began) {
		t.Errorf("it changed at %v and at %v, and the write began at %v", read, stat, began)
	}
}
