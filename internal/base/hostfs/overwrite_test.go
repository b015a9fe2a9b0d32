package hostfs

import (
	"errors"
	"os"
	"testing"
)

func TestOverwriteEditsTheFileThatIsThere(t *testing.T) {
	for _, after := range []string{"short\n", "a content that is longer than the first\n"} {
		tree, before := New(t.TempDir()), []byte("the first content\n")
		if err := tree.Write("/f", before); err != nil {
			t.Fatal(err)
		}
		original, _ := os.Stat(tree.Outside("/f"))
		err := tree.Overwrite(Edit{Path: "/f", Before: before, After: []byte(after)})
		now, _ := os.Stat(tree.Outside("/f"))
		if got := string(tree.Read("/f").Data); err != nil || got != after || !os.SameFile(original, now) {
			t.Errorf("%q, %v", got, err)
		}
		if err := tree.Overwrite(Edit{Path: "/f", Before: before, After: before}); !errors.Is(err, ErrChanged) {
			t.Errorf("over someone else's content: %v", err)
		}
	}
}

func TestAMountPointIsToldFromAFile(t *testing.T) {
	machine := New("/")
	if !machine.IsMountPoint("/proc") || machine.IsMountPoint("/proc/uptime/missing") || machine.IsMountPoint(t.TempDir()) {
		t.Error("/proc should be the only one")
	}
}
