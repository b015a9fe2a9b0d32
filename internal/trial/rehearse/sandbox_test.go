package rehearse

import (
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/base/testtree"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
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

func TestASandboxShowsFilesAsTheChangeWouldLeaveThem(t *testing.T) {
	if selinuxEnforces() {
		t.Skip("only root may label the copy of the program")
	}
	const revision = deploy.RevisionsDir + "/0123456789ab"
	program, err := os.Open(os.DevNull)
	if err != nil {
		t.Fatal(err)
	}
	defer program.Close()
	planned := hostfs.NewView(testtree.New(t, nil)).With(
		hostfs.Edit{Path: "/edited.yaml", After: []byte("edited")},
		hostfs.Edit{Path: revision + "/new.yaml", After: []byte("new")},
	)
	one := trial{program: program, tree: planned, files: map[string][]byte{"/given.yaml": []byte("given")}, mounts: []rke2.Mount{
		{Host: "/edited.yaml", Pod: "/edited.yaml"},
		{Host: revision, Pod: "/revision", Type: corev1.HostPathDirectory},
		{Host: "/untouched.yaml", Pod: "/untouched.yaml"},
	}}
	sandbox, err := one.sandbox("name", t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	from := map[string]string{}
	for _, bind := range sandbox.Binds {
		from[bind.To] = bind.From
	}
	for path, want := range map[string]string{from["/edited.yaml"]: "edited", from["/revision"] + "/new.yaml": "new", from["/given.yaml"]: "given"} {
		if data, err := os.ReadFile(path); err != nil || string(data) != want {
			t.Errorf("%s has %q, want %q: %v", path, data, want, err)
		}
	}
	if got := from["/untouched.yaml"]; got != "/untouched.yaml" {
		t.Errorf("a file that the change leaves alone comes from %q", got)
	}
}
