package store

import (
	"testing"
	"time"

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
