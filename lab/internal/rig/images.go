package rig

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/rke2-steward/rke2-steward/lab/internal/standin"
)

// image is a container image of one layer: some programs, and the C library.
type image struct {
	name       string
	programs   []string
	scripts    map[string]string // by name
	entrypoint []string
}

// idleIPTables take kube-proxy's rules and drop them. The real programs would have the host's kernel load modules.
func idleIPTables() map[string]string {
	const version = `[ "$1" != --version ] || exec busybox echo iptables v1.8.9` + "\n"
	scripts := map[string]string{}
	for _, family := range []string{"iptables", "ip6tables"} {
		scripts[family] = version
		scripts[family+"-save"] = version
		scripts[family+"-restore"] = version + "exec busybox cat >/dev/null\n"
	}
	return scripts
}

// writeImages saves images in the form of `docker save`.
func writeImages(path, base string, images ...image) error {
	type manifestEntry struct {
		Config           string
		RepoTags, Layers []string
	}
	var manifest []manifestEntry
	files := map[string][]byte{}
	for i, image := range images {
		layer, err := image.layer(base)
		if err != nil {
			return err
		}
		config, err := json.Marshal(map[string][]string{
			"Env": append([]string{"PATH=/usr/local/bin"}, standin.FrugalEnv...), "Entrypoint": image.entrypoint,
		})
		if err != nil {
			return err
		}
		configName, layerName := fmt.Sprint(i, ".json"), fmt.Sprint(i, ".tar")
		files[layerName] = layer
		files[configName] = fmt.Appendf(nil,
			`{"architecture":%q,"os":"linux","config":%s,"rootfs":{"type":"layers","diff_ids":["sha256:%x"]}}`,
			runtime.GOARCH, config, sha256.Sum256(layer))
		manifest = append(manifest, manifestEntry{configName, []string{strings.TrimPrefix(image.name, "index.")}, []string{layerName}})
	}
	var err error
	if files["manifest.json"], err = json.Marshal(manifest); err != nil {
		return err
	}
	archive, err := tarOf(files)
	if err != nil {
		return err
	}
	return os.WriteFile(path, archive, 0o644)
}

func (i image) layer(base string) ([]byte, error) {
	sources := map[string]string{}
	for _, program := range i.programs {
		sources["usr/local/bin/"+filepath.Base(program)] = program
	}
	for _, library := range []string{"ld-linux-*", "libc.so.6", "libdl.so.2", "libpthread.so.0", "libresolv.so.2"} {
		matches, _ := filepath.Glob(base + "/usr/lib/*-linux-gnu/" + library)
		for _, match := range matches {
			sources["lib/"+filepath.Base(match)], sources["lib64/"+filepath.Base(match)] = match, match
		}
	}
	files := map[string][]byte{}
	for name, script := range i.scripts {
		files["usr/local/bin/"+name] = []byte("#!/usr/local/bin/busybox sh\n" + script)
	}
	for name, source := range sources {
		content, err := os.ReadFile(source)
		if err != nil {
			return nil, err
		}
		files[name] = content
	}
	return tarOf(files)
}

func tarOf(files map[string][]byte) ([]byte, error) {
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	for name, content := range files {
		headerErr := writer.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(content))})
		if _, err := writer.Write(content); err != nil || headerErr != nil {
			return nil, errors.Join(headerErr, err)
		}
	}
	err := writer.Close()
	return archive.Bytes(), err
}
