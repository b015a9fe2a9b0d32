package rig

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestDownloadKeepsOnlyWhatMatchesItsChecksum(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, ".sha256") {
			fmt.Fprintf(w, "%x\n", sha256.Sum256([]byte("/genuine")))
		} else {
			fmt.Fprint(w, r.URL.Path)
		}
	}))
	defer server.Close()

	for name, wantKept := range map[string]bool{"genuine": true, "tampered": false} {
		path := filepath.Join(t.TempDir(), "bin", name)
		err := download(t.Context(), server.URL+"/"+name, path)
		_, statErr := os.Stat(path)
		if (err == nil) != wantKept || (statErr == nil) != wantKept {
			t.Errorf("%s: download: %v; stat: %v", name, err, statErr)
		}
	}
}
