package standin

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

// importImages imports the operator's archives, as RKE2 does at every start. One that fails is only logged.
func (n *node) importImages(ctx context.Context) {
	archives, _ := filepath.Glob(n.data("agent/images/*.tar"))
	for _, archive := range archives {
		began := time.Now()
		log.Printf("Importing images from %s", archive)
		if err := importArchive(ctx, archive); err != nil {
			log.Printf("Failed to process image event: %v", err)
			continue
		}
		log.Printf("Imported images from %s in %s", archive, time.Since(began))
	}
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
