package change

import (
	"context"
	"testing"

	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/base/testtree"
	"github.com/rke2-steward/rke2-steward/internal/node/etcd"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

func TestAnEtcdNodeServesWhileItsOwnMemberDoes(t *testing.T) {
	tree := testtree.New(t, testtree.Files{
		"config.yaml": "disable-apiserver: true\n",
		"/var/lib/rancher/rke2/server/db/etcd/name": "etcd-0a1b2c3d",
	})
	node := &observe.Node{
		Run:  observe.Run{Machine: observe.Machine{Snapshot: rke2.Read(hostfs.NewView(tree), rke2.Hints{})}},
		Link: observe.Link{Name: "etcd"},
	}
	for down, serves := range map[string]bool{"etcd-2-4e5f6a7b": true, "": true, "etcd-0a1b2c3d": false} {
		engine := &Engine{Etcd: func(context.Context, *observe.Node) (etcd.Health, error) {
			return etcd.Health{Members: []etcd.Member{{Name: down, Problem: "does not answer"}}}, nil
		}}
		equal(t, "it serves while member "+down+" is down", (&job{Engine: engine}).serves(t.Context(), node), serves)
	}
}
