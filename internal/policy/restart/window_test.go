package restart

import (
	"testing"
	"time"
)

func TestWindowOpensNext(t *testing.T) {
	for _, c := range []struct{ window, now, want string }{
		{"Sat,Sun 02:00-05:00 Europe/Berlin", "2026-07-01T12:00:00Z", "2026-07-04T00:00:00Z"},
		{"sat, sunday 2:00 - 5:00 Europe/Berlin", "2026-07-05T02:59:30Z", "2026-07-05T02:59:30Z"},
		{"Fri 22:00-04:00 UTC", "2026-07-04T03:00:00Z", "2026-07-04T03:00:00Z"},           // past midnight
		{"Fri 22:00-04:00 UTC", "2026-07-03T03:00:00Z", "2026-07-03T22:00:00Z"},           // not Thursday's night
		{"Fri-Mon 00:00-24:00 UTC", "2026-07-07T00:00:00Z", "2026-07-10T00:00:00Z"},       // around the week's end
		{"Sun 02:00-03:00 Europe/Berlin", "2026-03-28T12:00:00Z", "2026-04-05T00:00:00Z"}, // the hour is skipped
		{"Sun 02:00-05:00 Europe/Berlin", "2026-03-28T12:00:00Z", "2026-03-29T01:00:00Z"},
		{"02:00-02:30 Europe/Berlin", "2026-10-25T00:45:00Z", "2026-10-25T01:00:00Z"}, // the hour is repeated
	} {
		window, err := ParseWindow(c.window)
		now, _ := time.Parse(time.RFC3339, c.now)
		if err != nil {
			t.Error(err)
		} else if got := window.Next(now).UTC().Format(time.RFC3339); got != c.want {
			t.Errorf("%s at %s opens at %s, want %s", c.window, c.now, got, c.want)
		}
	}
}

func FuzzWindow(f *testing.F) {
	for _, seed := range []string{"Mon-Fri 22:00-04:00 Asia/Kolkata", "00:00-24:00", "Sat 02:00-02:00", "Caturday 1:00-2:00", "1:00-2:00 Mars/Base"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if window, err := ParseWindow(text); err == nil && !window.Contains(window.Next(time.Unix(1774699200, 0))) {
			t.Errorf("%q never opens", text)
		}
	})
}
