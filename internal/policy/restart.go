package policy

import (
	"strconv"
	"strings"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
)

func (d *decoder) restart(section yamldoc.Node) Restart {
	const shortest, longest = 10 * time.Second, 24 * time.Hour
	restart := DefaultRestart()
	restart.Manual = d.choice(section, "mode", restartModes...) == "manual"
	if limit, given := section.Get("maxPerHour").Value().(int); given {
		if restart.MaxPerHour = limit; limit < 1 {
			d.invalid(section.Get("maxPerHour"), "write 1 or more, or use mode: manual", "maxPerHour allows no restart")
		}
	}
	restart.OnConfigChange, _ = section.Get("onConfigChange").Value().(bool)
	if timeout := section.Get("timeout"); timeout.Kind == yamldoc.Scalar {
		var err error
		if restart.Timeout, err = time.ParseDuration(strings.ReplaceAll(timeout.Text, " ", "")); err != nil {
			d.invalid(timeout, "write a number with its unit, such as 90s or 10m", "%q is not a length of time", timeout.Text)
		} else if restart.Timeout < shortest || restart.Timeout > longest {
			d.invalid(timeout, "write from 10s to 24h", "a restart cannot be given %s", timeout.Text)
		}
	}
	if share := section.Get("maxUnavailable"); share.Kind == yamldoc.Scalar {
		digits, percent := strings.CutSuffix(share.Text, "%")
		number, _ := strconv.Atoi(strings.TrimSpace(digits))
		if restart.MaxUnavailable = (Share{number, percent}); number < 1 || percent && number > 100 {
			d.invalid(share, "write a number of workers from 1 up, or a share such as 10%", "%q is not a value of maxUnavailable", share.Text)
		}
	}
	for _, item := range section.Get("windows").Items {
		window, err := ParseWindow(item.Text)
		if err != nil && item.Kind == yamldoc.Scalar {
			d.invalid(item, `write days, hours and zone in quotes, such as "Sat,Sun 02:00-05:00 Europe/Berlin"`, "%q is not a window: %v", item.Text, err)
		}
		restart.Windows = append(restart.Windows, window)
	}
	return restart
}
