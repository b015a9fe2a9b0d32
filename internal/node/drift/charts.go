package drift

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
)

// chartEdits finds what is in the auto-deploy folder under the name of one of RKE2's charts, and is not that chart.
// Every start copies the release's charts over those files.
func chartEdits(node *rke2.Snapshot) (edits []store.HandEdit) {
	if node.Role == rke2.Worker {
		return nil
	}
	source := node.ChartsDir()
	shipped, _ := node.Files.List(source)
	entries, _ := node.Files.List(node.Base.AutoDeployDir())
	for _, entry := range entries {
		stem, isYAML := strings.CutSuffix(entry.Name, ".yaml")
		isShipped := slices.Contains(shipped, entry)
		if source == "" || len(shipped) == 0 {
			isShipped = slices.Contains(rke2.PackagedManifests, stem)
		}
		if !isYAML || !isShipped {
			continue
		}
		original, _ := readChart(node, filepath.Join(source, entry.Name))
		docs, problems := readChart(node, filepath.Join(node.Base.AutoDeployDir(), entry.Name))
		if problems.Has(finding.YAMLInvalid) {
			edits = append(edits, other(problems[0].Place, "file", "is not valid YAML", toChartConfig(stem)))
		}
		for _, doc := range docs {
			edits = append(edits, firstOf(compareChart(node, stem, original, doc))...)
		}
	}
	return edits
}

// readChart puts a digest in the place of the chart's archive, which is most of the file. The file is none of the node's inputs.
func readChart(node *rke2.Snapshot, path string) ([]yamldoc.Node, finding.List) {
	const key = "chartContent: "
	content := node.Files.Head(path, hostfs.MaxFileSize)
	if before, rest, hasArchive := bytes.Cut(content, []byte(key)); hasArchive {
		archive, after, _ := bytes.Cut(rest, []byte("\n"))
		content = fmt.Appendf(nil, "%s%ssha256-%x\n%s", before, key, sha256.Sum256(bytes.Trim(archive, "\"' \r")), after)
	}
	return yamldoc.ParseAll(path, content)
}

func toChartConfig(chart string) string {
	return "put your values in a HelmChartConfig named " + chart + ", in a file of your own"
}

var (
	// ownChartFields are those that RKE2's charts are built with.
	ownChartFields = []string{"bootstrap", "chartContent", "failurePolicy", "forceConflicts", "takeOwnership"}
	// ownChartValue matches what a start adds under set (RKE2, pkg/bootstrap).
	ownChartValue = regexp.MustCompile(`^global\.(cluster(CIDR(v[46])?|DNS|Domain)|rke2DataDir|serviceCIDR|(cattle\.)?systemDefaultRegistry|` +
		`systemDefaultIngressClass|prime\.enabled)$`)
)

// compareChart names keys and never values, which may be secret. original is empty if the release's own file cannot be found.
func compareChart(node *rke2.Snapshot, stem string, original []yamldoc.Node, doc yamldoc.Node) (edits []store.HandEdit) {
	kind, name := doc.Get("kind").Text, doc.Get("metadata", "name").Text
	i := slices.IndexFunc(original, func(one yamldoc.Node) bool {
		return one.Get("kind").Text == kind && one.Get("metadata", "name").Text == name
	})
	looksPackaged := len(original) == 0 && kind == "HelmChart" && name == stem && doc.Get("spec").Has("chartContent")
	if kind == "" {
		return nil
	}
	if i < 0 && !looksPackaged {
		what := fmt.Sprintf("has the name of one of RKE2's charts, and the %s %s in it", yamldoc.ShowKey(kind), yamldoc.ShowKey(name))
		return []store.HandEdit{other(doc.Place, kind+"/"+name, what, "move it to a file with a name of your own")}
	}
	var shipped yamldoc.Node
	if i >= 0 {
		shipped = original[i].Get("spec")
	}
	edited := func(place finding.Place, key string) {
		edits = append(edits, other(place, key, "sets "+yamldoc.ShowKey(key), toChartConfig(stem)))
	}
	for _, field := range doc.Get("spec").Fields {
		isAsShipped := bytes.Equal(field.Value.AsText().Bytes(), shipped.Get(field.Key).AsText().Bytes()) || looksPackaged && slices.Contains(ownChartFields, field.Key)
		isEmpty := field.Value.Text == "" && len(field.Value.Fields)+len(field.Value.Items) == 0
		if field.Key != "set" && !isAsShipped && !isEmpty {
			edited(field.Place, field.Key)
		}
	}
	for _, value := range doc.Get("spec", "set").Fields {
		mayBeNewer := node.Version.Minor > rke2.NewestMinor && strings.HasPrefix(value.Key, "global.")
		if !ownChartValue.MatchString(value.Key) && !mayBeNewer && value.Value.Text != shipped.Get("set", value.Key).Text {
			edited(value.Place, value.Key)
		}
	}
	return edits
}
