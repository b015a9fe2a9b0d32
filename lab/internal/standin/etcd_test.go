package standin

import "testing"

func TestANodeThatWasAddedToEtcdFindsItsPlaceInTheList(t *testing.T) {
	const first = `{"ID":1,"name":"one","peerURLs":["https://a:2380"]}`
	for list, want := range map[string]string{
		`{"members":[` + first + `,{"ID":2,"peerURLs":["https://b:2380"]}]}`: "one=https://a:2380,two=https://b:2380",
		`{"members":[` + first + `]}`:                                        "",
		"":                                                                   "",
	} {
		if got := membersWith([]byte(list), "two", "https://b:2380"); got != want {
			t.Errorf("%s gives %q, want %q", list, got, want)
		}
	}
}
