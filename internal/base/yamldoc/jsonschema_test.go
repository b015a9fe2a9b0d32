package yamldoc

import (
	"strings"
	"testing"
)

func TestLazyHintsAreMadeForEditorsAlone(t *testing.T) {
	made := false
	level := Text.WithLazy(func() Hints {
		made = true
		return Hints{Examples: []string{"baseline"}}
	})
	schema := Object(Fields{"level": level.About("The level.")})

	doc, _ := Parse("policy.yaml", []byte("level: restricted\n"))
	if found := schema.Check(schema.Loosen(doc.Node), "the policy"); len(found) > 0 {
		t.Fatal(found)
	}
	if made {
		t.Error("reading a file made the hints")
	}

	described, err := schema.JSONSchema()
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{`"baseline"`, `"The level."`} {
		if !strings.Contains(string(described), want) {
			t.Errorf("no %s in %s", want, described)
		}
	}
}
