package rehearse

import (
	"strings"
	"testing"

	"github.com/rke2-steward/rke2-steward/internal/finding"
	"github.com/rke2-steward/rke2-steward/internal/rke2"
	"github.com/rke2-steward/rke2-steward/internal/testtree"
	"github.com/rke2-steward/rke2-steward/systemd"
)

func TestTheSandboxHasAnAddressToAdvertise(t *testing.T) {
	for args, want := range map[string]string{
		"service-cluster-ip-range=10.43.0.0/16":               "192.0.2.1",
		"service-cluster-ip-range=10.43.0.0/16,fd00:43::/112": "192.0.2.1",
		"service-cluster-ip-range=fd00:43::/112,10.43.0.0/16": "2001:db8::1",
		"advertise-address=0.0.0.0":                           "192.0.2.1",
		"advertise-address=10.0.0.7":                          "10.0.0.7",
		"advertise-address=nonsense":                          "nonsense",
	} {
		var flags rke2.Flags
		for arg := range strings.FieldsSeq(args) {
			flags = append(flags, rke2.ParseFlag(arg, finding.Place{}))
		}
		if got := isolated(flags).Last("advertise-address").Value; got != want {
			t.Errorf("%s: %s, want %s", args, got, want)
		}
	}
}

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
