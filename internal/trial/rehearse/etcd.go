package rehearse

import (
	"bytes"
	"regexp"
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

const (
	etcdConfig = "/rehearsal-etcd.yaml"
	// etcdData is below a plain file. etcd looks at its data folder after it has judged its config, and before it listens.
	etcdData = etcdConfig + "/data"
)

var lacksItsData = regexp.MustCompile(regexp.QuoteMeta(etcdData))

// etcdTrials go by the config file that etcd runs with, into which RKE2 has put the items of etcd-arg.
func etcdTrials(after, loaded *rke2.Snapshot) (changed, live trial, suspects []suspect) {
	file := loaded.Files.Read(loaded.Config.EtcdConfigFile())
	running, _ := yamldoc.Parse(file.Path, file.Data)
	config := running.Node
	for _, old := range loaded.Config.EtcdSettings().Fields {
		config = config.Without(old.Key)
		if defaults := rke2.EtcdDefaults(); defaults.Has(old.Key) {
			config = config.With(defaults.Get(old.Key), old.Key)
		}
	}
	for _, setting := range after.Config.EtcdSettings().Fields {
		config = config.With(setting.Value, setting.Key)
		if !bytes.Equal(setting.Value.Bytes(), running.Get(setting.Key).Bytes()) {
			suspects = append(suspects, suspect{setting.Place, setting.Key, strings.Join(setting.Value.Texts(), ",")})
		}
	}
	return etcdTrial(after, config), etcdTrial(loaded, running.Node), suspects
}

func etcdTrial(node *rke2.Snapshot, config yamldoc.Node) trial {
	text := func(text string) yamldoc.Node { return yamldoc.String(text, finding.Place{}) }
	config = config.Without("wal-dir").With(text(etcdData), "data-dir")
	if config.Get("log-format").Text == "console" {
		config = config.Without("log-format") // In that form, a trace of the stack buries the error.
	}
	logsElsewhere := slices.ContainsFunc(config.Get("log-outputs").Items, func(output yamldoc.Node) bool { return strings.Contains(output.Text, "/") })
	if logsElsewhere {
		// The rotation of logs needs a file among them.
		config = config.With(yamldoc.Node{Kind: yamldoc.List, Items: []yamldoc.Node{text("stderr"), text("/tmp/etcd.log")}}, "log-outputs")
	}
	return trial{
		name:    rke2.Etcd,
		flags:   rke2.Flags{{Name: "config-file", Value: etcdConfig}},
		env:     environment(rke2.ComponentNamed(rke2.Etcd), node.Config),
		tree:    node.Files,
		files:   map[string][]byte{etcdConfig: config.Bytes()},
		stopsAt: lacksItsData,
	}
}
