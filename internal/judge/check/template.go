package check

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"text/template/parse"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

// A template is walked and never run, since linking Go's engine for that would keep every method of every type in the binary.

// dataType names a type of the data that RKE2 gives containerd's template. "" is one whose fields are not known.
type dataType string

const templateData dataType = "the template's data"

// templateFields has the fields of all releases together, from k3s (pkg/agent/templates, pkg/daemons/config) and rancher/wharfie.
// A field whose own fields are known has its type after a colon, with [] before it for a map of that type.
var templateFields = map[dataType]string{
	templateData: `DisableCgroup EnableUnprivileged ExtraRuntimes:[]runtime IsRunningInUserNS NoDefaultEndpoint NodeConfig:node NonrootDevices
		PrivateRegistryConfig:registries Program SystemdCgroup`,
	"runtime": `BinaryName RuntimeType`,
	"node": `AgentConfig:agent CRIDockerd Certificate ContainerRuntimeEndpoint Containerd:containerd DefaultRuntime Docker EgressSelectorMode
		EmbeddedRegistry EnablePProf Flannel FlannelBackend FlannelConfFile FlannelConfOverride FlannelExternalIP FlannelIPv6Masq FlannelIface
		ImageServiceEndpoint Images NoFlannel SELinux ServerHTTPSPort SupervisorMetrics SupervisorPort Token`,
	"containerd": `Address BlockIOConfig Config ConfigVersion Debug Log NoDefault NonrootDevices Opt RDTConfig Registry Root SELinux State Template`,
	"agent": `AirgapExtraRegistry AlsoLogToStderr CNIBinDir CNIConfDir CNIPlugin CipherSuites ClientCA ClientKubeletCert ClientKubeletKey
		ClusterCIDR ClusterCIDRs ClusterDNS ClusterDNSs ClusterDomain DisableCCM DisableNPC DisableServiceLB EnableIPv4 EnableIPv6
		ExtraKubeProxyArgs ExtraKubeletArgs FlannelCniConfFile IPSECPSK ImageCredProvBinDir ImageCredProvConfig ImageServiceSocket
		KubeConfigK3sController KubeConfigKubeProxy KubeConfigKubelet KubeletConfig KubeletConfigDir ListenAddress LogFile MinTLSVersion
		NodeConfigPath NodeExternalDNSs NodeExternalIP NodeExternalIPs NodeIP NodeIPs NodeInternalDNSs NodeLabels NodeName NodeTaints
		PauseImage PodManifests PrivateRegistry ProtectKernelDefaults Registry:registries ResolvConf RootDir Rootless RuntimeSocket
		ServiceCIDR ServiceCIDRs ServiceNodePortRange ServingKubeletCert ServingKubeletKey Snapshotter StrongSwanDir SystemDefaultRegistry
		Systemd VLevel VModule`,
	"registries": `Auths Configs:[]host Mirrors:[]mirror`,
	"mirror":     `Endpoints Rewrites`,
	"host":       `Auth:login TLS:tls`,
	"login":      `Auth IdentityToken Password Username`,
	"tls":        `CAFile CertFile InsecureSkipVerify KeyFile`,
}

func (t dataType) fields() map[string]dataType {
	fields := map[string]dataType{}
	for field := range strings.FieldsSeq(templateFields[t]) {
		name, typeName, _ := strings.Cut(field, ":")
		fields[name] = dataType(typeName)
	}
	return fields
}

// templateWalk follows the types through a template.
type templateWalk struct {
	*checker
	path, text string
	trees      map[string]*parse.Tree
	variables  map[string]dataType
	baseCalls  *[]baseCall
	// branches counts the if, with and range around the place. What is inside one may never be run.
	branches int
}

// baseCall is one place at which a template includes RKE2's own.
type baseCall struct{ hasData, isCertain bool }

// walkTemplate finds fields and templates that do not exist.
func (c *checker) walkTemplate(path, text string, trees map[string]*parse.Tree) []baseCall {
	walk := templateWalk{checker: c, path: path, text: text, trees: trees, variables: map[string]dataType{"$": templateData}, baseCalls: &[]baseCall{}}
	walk.list(trees[topTemplate].Root, templateData)
	return *walk.baseCalls
}

func (w *templateWalk) call(node *parse.TemplateNode) {
	if node.Name == "base" {
		*w.baseCalls = append(*w.baseCalls, baseCall{hasData: node.Pipe != nil, isCertain: w.branches == 0})
	} else if w.trees[node.Name] == nil {
		w.found.Add(finding.TemplateBroken.At(w.placeAt(node.Pos), "%s includes a template that does not exist", filepath.Base(w.path)).
			So(noConfig).Do(`RKE2 has only "base"; define any other in this file`))
	}
}

func (w *templateWalk) placeAt(position parse.Pos) finding.Place {
	return finding.Place{File: w.path, Line: lineAt(w.text, int(position))}
}

func (w *templateWalk) list(list *parse.ListNode, dot dataType) {
	if list == nil {
		return
	}
	for _, node := range list.Nodes {
		switch node := node.(type) {
		case *parse.ActionNode:
			w.declare(node.Pipe, w.pipe(node.Pipe, dot))
		case *parse.TemplateNode:
			w.pipe(node.Pipe, dot)
			w.call(node)
		case *parse.IfNode:
			w.declare(node.Pipe, w.pipe(node.Pipe, dot))
			w.branch(node.BranchNode, dot, dot)
		case *parse.WithNode:
			value := w.pipe(node.Pipe, dot)
			w.declare(node.Pipe, value)
			w.branch(node.BranchNode, value, dot)
		case *parse.RangeNode:
			item, isMap := strings.CutPrefix(string(w.pipe(node.Pipe, dot)), "[]")
			if !isMap {
				item = ""
			}
			w.declare(node.Pipe, dataType(item))
			w.branch(node.BranchNode, dataType(item), dot)
		}
	}
}

func (w *templateWalk) branch(node parse.BranchNode, inside, outside dataType) {
	inner := *w
	inner.variables = maps.Clone(w.variables)
	inner.branches++
	inner.list(node.List, inside)
	inner.list(node.ElseList, outside)
}

// declare gives the last of a pipeline's variables its type. One before it is a key of a range.
func (w *templateWalk) declare(pipe *parse.PipeNode, value dataType) {
	for i, variable := range pipe.Decl {
		w.variables[variable.Ident[0]] = ""
		if i == len(pipe.Decl)-1 {
			w.variables[variable.Ident[0]] = value
		}
	}
}

// pipe looks at each argument. It knows the result only of a pipeline that is one argument alone.
func (w *templateWalk) pipe(pipe *parse.PipeNode, dot dataType) dataType {
	if pipe == nil {
		return ""
	}
	var results []dataType
	for _, command := range pipe.Cmds {
		for _, argument := range command.Args {
			results = append(results, w.argument(argument, dot))
		}
	}
	if len(results) != 1 {
		return ""
	}
	return results[0]
}

func (w *templateWalk) argument(node parse.Node, dot dataType) dataType {
	switch node := node.(type) {
	case *parse.DotNode:
		return dot
	case *parse.FieldNode:
		return w.follow(dot, node.Ident, node.Pos)
	case *parse.VariableNode:
		return w.follow(w.variables[node.Ident[0]], node.Ident[1:], node.Pos)
	case *parse.PipeNode:
		return w.pipe(node, dot)
	}
	return ""
}

func (w *templateWalk) follow(from dataType, names []string, position parse.Pos) dataType {
	for _, name := range names {
		fields := from.fields()
		next, exists := fields[name]
		if !exists && len(fields) > 0 {
			w.unknownField(name, slices.Collect(maps.Keys(fields)), position)
		}
		from = next
	}
	return from
}

func (w *templateWalk) unknownField(name string, known []string, position parse.Pos) {
	fix := finding.Suggest(name, known, "remove it, or write the value itself")
	if slices.Contains(slices.Collect(maps.Keys(templateData.fields())), name) {
		fix = "write $." + name + " here"
	}
	unknown := finding.TemplateBroken.At(w.placeAt(position), "%s uses the field %s, which RKE2 does not give it there", filepath.Base(w.path), name).So(noConfig).Do("%s", fix)
	if w.branches > 0 || w.Node.Version.Minor > rke2.NewestMinor {
		unknown = unknown.As(finding.Warning)
	}
	w.found.Add(unknown)
}

func lineAt(text string, offset int) int { return strings.Count(text[:offset], "\n") + 1 }

// certainText is a template with all that is blanked out which is not always written as it stands. Offsets and lines stay the same.
func certainText(text string, root *parse.ListNode) string {
	certain := []byte(text)
	for i, char := range certain {
		if char != '\n' {
			certain[i] = ' '
		}
	}
	for _, node := range root.Nodes {
		if plain, isText := node.(*parse.TextNode); isText {
			copy(certain[plain.Pos:], plain.Text)
		}
	}
	return string(certain)
}

// withValuesFilledIn is certainText with a 0 for each action. It reports false if an action may write more than a value.
func withValuesFilledIn(text string, root *parse.ListNode) (filled string, isKnown bool) {
	certain := []byte(certainText(text, root))
	for _, node := range root.Nodes {
		switch node := node.(type) {
		case *parse.TextNode, *parse.TemplateNode:
		case *parse.ActionNode:
			lineStart := strings.LastIndex(text[:node.Pos], "\n") + 1
			opening := strings.LastIndex(text[:node.Pos], "{{")
			if len(node.Pipe.Decl) > 0 {
				continue
			}
			if opening < lineStart || !strings.Contains(text[lineStart:opening], "=") || strings.Contains(text[lineStart:opening], "{{") {
				return "", false
			}
			certain[opening] = '0'
		default:
			return "", false
		}
	}
	return string(certain), true
}
