package main

import "testing"

func TestACauseIsToldOnce(t *testing.T) {
	const cause = "the API server exited: open /etc/junk.pem: no such file"
	var said told
	for _, step := range [][2]string{
		{cause, cause},
		{"held: the policy was rolled back: " + cause, "held: the policy was rolled back"},
		{"apply: rolled-back: " + cause + "; your edits are kept in /saved", "apply: rolled-back; your edits are kept in /saved"},
		{"restart: live; your edits are kept in /saved", "restart: live"},
		{"held: the policy was rolled back: " + cause, "held: the policy was rolled back"},
		{"apply: live", "apply: live"},
		{cause, cause},
	} {
		if got := said.news(step[0]); got != step[1] {
			t.Errorf("%q is told as %q, not %q", step[0], got, step[1])
		}
	}
}
