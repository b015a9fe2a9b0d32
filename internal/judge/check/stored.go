package check

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"net"
	"net/netip"
	"net/url"
	"path/filepath"
	"strconv"
	"strings"
	"unicode"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

// stored finds values that differ from what a server has stored since its first start.
func (c *checker) stored() {
	if c.config.On("cluster-reset") {
		return
	}
	c.storedToken()
	c.storedAddress()
	c.storedData()
	c.storedRange("service-cidr", defaultServiceRange, c.Node.Manifest, "service-cluster-ip-range")
	c.storedRange("cluster-cidr", defaultPodRange, c.Node.ManifestOf(rke2.ControllerManager), "cluster-cidr")
}

func (c *checker) storedToken() {
	token, file := c.token("token"), c.Node.Files.Read(c.config.DataPath("server/token"))
	given, _ := passwordOf(token.Text)
	stored, _ := passwordOf(strings.TrimSpace(string(file.Data)))
	hasData := c.Node.Files.Exists(c.config.DataPath("server/db")) || c.config.Text("datastore-endpoint") != ""
	if token.Text == "" && hasData && file.Err == nil {
		c.onlyStoredToken(file)
	}
	if given == "" || stored == "" || given == stored || !hasData {
		return
	}
	differs := finding.DiffersFromStored.At(token.Place, "token is not the one in %s", file.Path)
	if c.config.Text("server") != "" {
		// After a rotation on another server, this one learns the new token from its config.
		c.found.Add(differs.As(finding.Warning).So("RKE2 exits at start, unless the cluster's token has been rotated to this one.").
			Do("use the token that the cluster has now"))
		return
	}
	c.found.Add(differs.So("RKE2 could not decrypt its bootstrap data, and would exit at start.").
		Do("use the stored token; only `rke2 token rotate` changes it"))
}

// onlyStoredToken judges the file that a server takes its token from when its config has none. RKE2 makes a missing one anew.
func (c *checker) onlyStoredToken(file hostfs.File) {
	text := strings.TrimRight(string(file.Data), "\n")
	isForgiving := c.Node.Version.Has(rke2.TrimsStoredToken)
	if isForgiving {
		text = strings.TrimSpace(text)
	}
	password, isValid := passwordOf(text)
	unusable := func(cause string) finding.Finding {
		return finding.DiffersFromStored.At(finding.In(file.Path), "the config has no token, and the stored token %s", cause).So(rke2Exits).
			Do("set token in the config, from another server or a backup; or delete this file, which RKE2 then makes from server/cred/passwd")
	}
	known := c.storedPassword()
	switch {
	case text == "" && isForgiving:
	case text == "":
		c.found.Add(unusable("is empty"))
	case !isValid || password == "":
		c.found.Add(unusable("is not a whole token of a server"))
	case password == known:
	case strings.TrimSpace(password) != password || strings.ContainsFunc(password, unicode.IsControl):
		c.found.Add(unusable("has a space or a control character in it"))
	case known != "":
		c.found.Add(unusable("is not the one in server/cred/passwd"))
	}
}

// storedPassword is that of the servers in RKE2's own list of users, or "".
func (c *checker) storedPassword() string {
	reader := csv.NewReader(bytes.NewReader(c.Node.Files.Head(c.config.DataPath("server/cred/passwd"), hostfs.MaxFileSize)))
	reader.FieldsPerRecord = -1
	users, _ := reader.ReadAll() // With a file that does not parse, the token is not compared.
	for _, user := range users {
		if len(user) > 1 && user[1] == "server" {
			return user[0]
		}
	}
	return ""
}

// clusterReset finds the switch for one recovery by hand, left on for every start.
func (c *checker) clusterReset() {
	const key = "cluster-reset"
	if !c.config.On(key) {
		return
	}
	effect := "RKE2 would drop every other member of etcd and exit, and then exit at each later start."
	switch {
	case c.isSet("server"):
		effect = "RKE2 would stop etcd and the API server, and then exit, since server is set too."
	case c.isSet("cluster-reset-restore-path"):
		effect = "At every start, RKE2 would put the cluster back to that snapshot, and exit."
	}
	c.found.Add(finding.OneOffSwitch.At(c.config.Value(key).Place, "%s is on for every start", key).So("%s", effect).
		Do("remove it, and any cluster-reset-restore-path; to reset once, stop RKE2 and run `rke2 server --cluster-reset`"))
}

// storedAddress finds a member of etcd that would no longer have the address that the others know it by.
func (c *checker) storedAddress() {
	addresses := c.config.Items("node-ip")
	if !c.Node.Role.HasEtcd() || len(addresses) == 0 {
		return
	}
	file := c.Node.Files.Read(c.config.EtcdConfigFile())
	config, _ := yamldoc.Parse(file.Path, file.Data)
	peer, err := url.Parse(config.Get("initial-advertise-peer-urls").Text)
	if err != nil || c.config.EtcdSettings().Has("initial-advertise-peer-urls") {
		return
	}
	given, stored := net.ParseIP(addresses[0].Text), net.ParseIP(peer.Hostname())
	if given != nil && stored != nil && !given.Equal(stored) {
		c.found.Add(finding.DiffersFromStored.At(addresses[0].Place, "node-ip begins with %s, and etcd knows this member as %s", given.String(), stored.String()).
			So("RKE2 would find that this server is not a member of etcd, and never become ready.").
			Do("put %s first again; to move a server, remove it from the cluster and join it anew", stored.String()))
	}
}

// storedRange compares only the first range, since a second family can be added.
func (c *checker) storedRange(key, usual string, manifest rke2.Manifest, flag string) {
	given, running := c.config.Items(key), manifest.Flags.Items(flag)
	isOverridden := c.config.Flags(rke2.KeyAPIServerArg).Has(flag) || c.config.Flags(rke2.ComponentNamed(rke2.ControllerManager).ArgKey).Has(flag)
	if len(running) == 0 || isOverridden || c.config.Problems.HasErrors() {
		return
	}
	fix := "write " + key + ": " + running[0].Value
	switch isIPv6 := strings.Contains(running[0].Value, ":"); {
	case len(given) > 0:
		fix = replace(strconv.Quote(given[0].Text), strconv.Quote(running[0].Value))
	case isIPv6 || len(c.Node.Base.Sources) == 0:
		return
	default:
		given = []rke2.Value{{Text: usual, Place: finding.In(c.config.Path)}}
	}
	now, nowErr := netip.ParsePrefix(given[0].Text)
	before, beforeErr := netip.ParsePrefix(running[0].Value)
	isWidened := now.Overlaps(before) && now.Bits() <= before.Bits()
	if nowErr == nil && beforeErr == nil && !isWidened {
		c.found.Add(finding.DiffersFromStored.At(given[0].Place, "%s would be %s, and the cluster runs with %s", key, now.String(), before.String()).As(finding.Warning).
			So("Nodes and Services keep the addresses that they have, which would lie outside the range.").Do("%s", fix))
	}
}

// storedData finds a member of etcd that would no longer use the data that it has.
func (c *checker) storedData() {
	if !c.Node.Files.Exists(c.config.DataPath("server/db/etcd/member")) {
		return
	}
	if c.config.On("disable-etcd") && c.config.Text("server") == "" {
		c.found.Add(finding.DiffersFromStored.At(c.config.Value("disable-etcd").Place, "disable-etcd is set, and this server has etcd's data and joins no other").
			So("RKE2 would exit, or start an empty cluster.").Do("remove it"))
	}
	if folder := c.config.EtcdSettings().Get("data-dir"); folder.Text != "" && filepath.Clean(folder.Text) != c.config.DataPath("server/db/etcd") {
		c.found.Add(finding.DiffersFromStored.At(folder.Place, "data-dir in etcd-arg is not where this member has its data").As(finding.Warning).
			So("etcd would start without that data.").Do("remove it"))
	}
}

// checkpoints finds a policy of the CPU or memory manager that is not the one in the kubelet's state file.
func (c *checker) checkpoints(settings kubeletValues) {
	for manager, usual := range map[string]string{"cpu": "none", "memory": "None"} {
		flag := manager + "-manager-policy"
		file := c.Node.Files.Read(filepath.Join(cmp.Or(settings.last("root-dir").Text, "/var/lib/kubelet"), manager+"_manager_state"))
		state, _ := yamldoc.Parse(file.Path, file.Data)
		given, stored := settings.last(flag), state.Get("policyName").Text
		if stored == "" || strings.EqualFold(cmp.Or(given.Text, usual), stored) {
			continue
		}
		c.found.Add(finding.DiffersFromStored.At(cmp.Or(given.Place, finding.In(file.Path)), "%s would be %s, and %s says %s", flag, cmp.Or(given.Text, usual), file.Path, stored).
			So(kubeletExits).Do("drain the node, and delete that file just before the restart"))
	}
}
