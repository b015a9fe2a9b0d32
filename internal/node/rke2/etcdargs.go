package rke2

import (
	"regexp"
	"strconv"
	"strings"
	"time"

	yamlv2 "gopkg.in/yaml.v2"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
)

// EtcdConfigFile is the file that RKE2 writes for etcd at every start.
func (c Config) EtcdConfigFile() string { return c.DataPath("server/db/etcd/config") }

// EtcdMemberName is that of the node's member, or "". RKE2 makes it of the node's name and a random ending, so it has to be read.
func (s *Snapshot) EtcdMemberName() string {
	return strings.TrimSpace(string(s.Files.Read(s.Base.DataPath("server/db/etcd/name")).Data))
}

// EtcdDefaults are the keys of that file which are the same on every node, and which people override.
func EtcdDefaults() yamldoc.Node {
	doc, _ := yamldoc.Parse(BuiltIn, []byte("{heartbeat-interval: 500, election-timeout: 5000, snapshot-count: 10000}"))
	return doc.Node
}

// EtcdSettings are the keys that etcd-arg sets in that file. RKE2 drops an item that has no =.
func (c Config) EtcdSettings() yamldoc.Node {
	var settings []yamldoc.Field
	for _, item := range c.Given(KeyEtcdArg) {
		if key, text, hasValue := strings.Cut(strings.TrimLeft(item.Text, "-"), "="); hasValue {
			settings = append(settings, yamldoc.Field{Key: key, Place: item.Place, Value: etcdValue(key, text, item.Place)})
		}
	}
	return yamldoc.Node{}.WithAll(settings)
}

var takesDuration = regexp.MustCompile(`(?i)time|duration|interval|retention`)

// etcdValue gives a value the type that RKE2 guesses from its look.
func etcdValue(key, text string, place finding.Place) yamldoc.Node {
	value := yamldoc.String(text, place)
	if number, err := strconv.Atoi(text); err == nil {
		value.Text, value.Plain = strconv.Itoa(number), true
		return value
	}
	if duration, err := time.ParseDuration(text); err == nil && takesDuration.MatchString(key) {
		return yamldoc.String(duration.String(), place)
	}
	var items []string
	if len(text) <= longestEtcdList && yamlv2.Unmarshal([]byte(text), &items) == nil {
		list := yamldoc.Node{Kind: yamldoc.List, Place: place}
		for _, item := range items {
			list.Items = append(list.Items, yamldoc.String(item, place))
		}
		return list
	}
	if lower := strings.ToLower(text); lower == "true" || lower == "false" {
		value.Text, value.Plain = lower, true
	}
	return value
}

// longestEtcdList bounds the work of parsing one item. Every cipher suite together is far shorter.
const longestEtcdList = 16 << 10
