package part

import "testing"

func TestAValueThatIsReplacedIsNotAlsoDropped(t *testing.T) {
	flag := func(value string) Part { return Part{Kind: Flag, Key: "kubelet-arg+", Value: value} }
	name := func(value string) Part { return Part{Kind: Key, Key: "tls-san+", Value: value} }
	for what, c := range map[string]struct {
		before, after List
		dropped       int
	}{
		"a flag's new value": {List{flag("v=1")}, List{flag("v=2")}, 0},
		"another flag":       {List{flag("v=1")}, List{flag("max-pods=9")}, 1},
		"one of two values":  {List{flag("x=1"), flag("x=2")}, List{flag("x=3")}, 2},
		"an item of a list":  {List{name("a")}, List{name("b")}, 1},
	} {
		if got := c.before.DroppedBy(c.after); len(got) != c.dropped {
			t.Errorf("%s drops %v", what, got)
		}
	}
}
