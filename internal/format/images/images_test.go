package images

import (
	"fmt"
	"strings"
	"testing"

	"github.com/distribution/reference"
)

func TestPrefix(t *testing.T) {
	for written, want := range map[string]string{
		"a.test": "a.test", "a.test/": "a.test", "a.test/*": "a.test", "a.test:5000/team/": "a.test:5000/team", "localhost": "localhost",
		"index.docker.io/library": "docker.io/library", "docker.io": "docker.io", "[::1]:5000": "[::1]:5000",
		"https://a.test": "a scheme", "*.a.test": "a wildcard", "a.test/team*": "a wildcard", "nginx": "begin with a registry", "team/app": "begin with a registry",
		"a.test/app:1": "a tag", "a.test/a'b": "a character", "a.test//a": "a character",
	} {
		got, err := Prefix(written)
		if err == nil && got != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %q, %v; want %s", written, got, err, want)
		}
	}
}

func TestJudge(t *testing.T) {
	judge := Rules{Allow: []string{"a.test", "docker.io/library/redis", "docker.io/team"}, DenyLatest: true}.Judge()
	for image, want := range map[string]string{
		"a.test/web:1": "", "redis:7": "", "team/web:1": "", "a.test/web:latest@sha256:0": "", "a.test/latest:1": "",
		"a.test/web": NotPinned, "redis:latest": NotPinned,
		"a.test.evil.test/web:1": NotAllowed, "a.test:5000/web:1": NotAllowed, "aXtest/web:1": NotAllowed, "a.test:1": NotAllowed,
		"redis-evil:7": NotAllowed, "team:1": NotAllowed, "evil.test/a.test/web:1": NotAllowed,
	} {
		if got := judge(image); got != want {
			t.Errorf("%s: got %q, want %q", image, got, want)
		}
	}
}

func TestNamesAreReadAsTheRuntimeReadsThem(t *testing.T) {
	for _, host := range []string{"", "docker.io/", "index.docker.io/", "localhost/", "localhost:5000/", "a.test/", "a.test:5000/", "Host/", "[::1]:5000/"} {
		for _, path := range []string{"web", "a.b", "library/web", "team/web", "a/b/c", "localhost"} {
			for _, end := range []string{"", ":1", ":latest", ":latest-1", "@sha256:" + strings.Repeat("0", 64)} {
				image := host + path + end
				parsed, err := reference.ParseNormalizedNamed(image)
				if err != nil {
					t.Fatal(image, err)
				}
				pulled := reference.TagNameOnly(parsed).String()
				got, want := fmt.Sprint(FullName(image), isLatest.MatchString(image)), fmt.Sprint(parsed.String(), strings.HasSuffix(pulled, ":latest"))
				if got != want {
					t.Errorf("%s: got %s, want %s", image, got, want)
				}
			}
		}
	}
}
