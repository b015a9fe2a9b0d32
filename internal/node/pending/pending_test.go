package pending

import "testing"

func TestAPendingChangeShowsAnEmptyValue(t *testing.T) {
	got := Difference("node-external-ip", []string{"192.0.2.1"}, []string{""})
	if want := `gains "" and loses 192.0.2.1`; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
