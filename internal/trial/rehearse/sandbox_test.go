package rehearse

import (
	"strings"
	"testing"

	"github.com/rke2-steward/rke2-steward/internal/base/testtree"
	"github.com/rke2-steward/rke2-steward/systemd"
)

func TestNoMountPointIsMadeInTheNodesOwnFolder(t *testing.T) {
	root := testtree.Dir(t, testtree.Files{"/d/kept": "", "/d/replaced": "", "/d/steward/old/a": ""})
	folder := systemd.Bind{From: root + "/d", To: "/d"}
	for below, want := range map[string]string{
		"/d/kept":          "/d",
		"/d/steward/new/a": "/d/kept /d/steward/old",
	} {
		var got []string
		for _, bind := range unfolded(folder, []systemd.Bind{folder, {To: "/d/replaced"}, {To: below}}) {
			got = append(got, bind.To)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("with a bind at %s: %s, want %s", below, got, want)
		}
	}
}
