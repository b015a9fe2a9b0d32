package standin

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"time"
)

var archiveName = regexp.MustCompile(`\.(tar(\.(lz4|bz2|gz|zst))?|tbz|tgz|tzst)$`)

// imported is what RKE2 remembers of an archive, in agent/images/.cache.json.
type imported struct {
	Size    int64     `json:"size"`
	ModTime time.Time `json:"modTime"`
	Images  []string  `json:"images"`
}

// importImages imports the operator's archives, as RKE2 does at every start. One that fails is only logged.
// If the operator has created the cache file, even an empty one, archives that have not changed are skipped.
func (n *node) importImages(ctx context.Context) {
	cacheFile := n.data("agent/images/.cache.json")
	saved, err := os.ReadFile(cacheFile)
	usesCache := err == nil && n.cachesImports()
	cache := map[string]imported{}
	if usesCache {
		_ = json.Unmarshal(saved, &cache) // A new one is empty.
	}
	for _, archive := range n.archives() {
		info, err := os.Stat(archive)
		if err != nil {
			continue
		}
		now := imported{Size: info.Size(), ModTime: info.ModTime().UTC().Truncate(time.Second), Images: []string{}}
		if then, isKnown := cache[archive]; isKnown && then.Size == now.Size && then.ModTime.Equal(now.ModTime) {
			continue
		}
		began := time.Now()
		log.Printf("Importing images from %s", archive)
		if err := importArchive(ctx, archive); err != nil {
			log.Printf("Failed to process image event: %v", err)
			continue
		}
		log.Printf("Imported images from %s in %s", archive, time.Since(began))
		cache[archive] = now
	}
	if usesCache {
		saved, _ = json.Marshal(cache) // Nothing in it can fail to encode.
		if err := os.WriteFile(cacheFile, saved, 0o664); err != nil {
			log.Printf("Failed to write image import cache: %v", err)
		}
	}
}

func (n *node) archives() []string {
	var paths []string
	_ = filepath.WalkDir(n.data("agent/images"), func(path string, _ fs.DirEntry, _ error) error {
		if archiveName.MatchString(path) {
			paths = append(paths, path)
		}
		return nil // Most nodes have no such folder.
	})
	return paths
}

// importArchive opens the file in this process, as RKE2 does. A test makes an import slow by giving it a pipe.
func importArchive(ctx context.Context, path string) error {
	archive, err := os.Open(path)
	if err != nil {
		return err
	}
	defer archive.Close()
	command := exec.CommandContext(ctx, "ctr", "-a", criSocket, "-n", "k8s.io", "images", "import", "-")
	command.Stdin = archive
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("failed to import %s: %w: %s", path, err, output)
	}
	return nil
}
