package rke2

import (
	"strings"
	"testing"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
)

func readItems(items string) Reading {
	var flags Flags
	for item := range strings.FieldsSeq(items) {
		flags = append(flags, ParseFlag(item, finding.Place{}))
	}
	return KubeAPIServer.Read(flags.AsPassed())
}

func TestFlagsAreReadAsTheComponentReadsThem(t *testing.T) {
	for _, c := range []struct{ items, name, want string }{
		{"authorization_mode=AlwaysAllow", "authorization-mode", "AlwaysAllow"},
		{"authorization_mode=AlwaysAllow authorization-mode=Node,RBAC", "authorization-mode", "Node,RBAC,AlwaysAllow"},
		{`authorization-mode="Node","RBAC" authorization-mode=Node`, "authorization-mode", "Node,RBAC"},
		{"anonymous_auth=True anonymous-auth=false", "anonymous-auth", "true"},
		{"anonymous-auth=true anonymous-auth=F", "anonymous-auth", "false"},
		{"--anonymous-auth", "anonymous-auth", "true"},
		{"request-timeout=120s", "request-timeout", "2m0s"},
		{"audit-log-maxage=0x10", "audit-log-maxage", "16"},
		{"runtime-config=b/v1=False,a/v1=true runtime_config=a/v1=0", "runtime-config", "a/v1=false,b/v1=false"},
		{`service-account-issuer="a"`, "service-account-issuer", `"a"`},
		{`enable-admission-plugins=a"b,c`, "enable-admission-plugins", `a"b,c`},
	} {
		if got := readItems(c.items).Text(c.name); got != c.want {
			t.Errorf("%s: %s is read as %s, want %s", c.items, c.name, got, c.want)
		}
	}
	if items := readItems(`enable-admission-plugins="A,B"`)[FlagEnablePlugins]; len(items) != 1 {
		t.Errorf("one pair of quotes makes one item, and there are %v", items)
	}
}

func TestRKE2KeepsItsDefaultBesideAnotherSpelling(t *testing.T) {
	items := Flags{ParseFlag("authorization_mode=AlwaysAllow", finding.Place{})}
	got := strings.Join(items.over(map[string]string{"authorization-mode": "Node,RBAC"}).Args(), " ")
	if want := "--authorization-mode=Node,RBAC --authorization_mode=AlwaysAllow"; got != want {
		t.Errorf("RKE2 would pass %s, want %s", got, want)
	}
}
