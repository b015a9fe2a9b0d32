package restart

import (
	"strconv"
	"strings"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/policy/decode"
)

var modes = []string{"auto", "manual"}

// Schema is that of the key restart.
var Schema = yamldoc.Object(yamldoc.Fields{
	"mode":              decode.OneOf(modes).About("With manual, only a command restarts RKE2."),
	"windows":           decode.Texts.NeedsValue().About(`When RKE2 may be restarted, such as "Sat,Sun 02:00-05:00 Europe/Berlin".`),
	"timeout":           decode.Setting.With(yamldoc.Hints{Pattern: `\+?([\d. ]+(h|m|s|ms) *)+`}).About("For one restart and its proof, such as 10m."),
	"maxPerHour":        decode.Number.With(yamldoc.Hints{Least: 1}).About("Changes that may restart a node in an hour."),
	"maxUnavailable":    decode.Setting.With(yamldoc.Hints{Pattern: `\d+ *%?`, Least: 1}).About("Workers at once: a number, or a share such as 10%."),
	"onConfigChange":    decode.Toggle.About("Whether the daemon makes your own edits of RKE2's config live too."),
	"renewCertificates": decode.Toggle.About("Whether the daemon restarts RKE2 once that would renew its certificates."),
}).About("When and how RKE2 may be restarted.")

// InSource returns the rules of a stored policy, or nil if no policy was stored.
func InSource(source []byte) *Rules {
	doc, _ := yamldoc.Parse("", source) // It was valid when it was stored.
	if doc.Kind == yamldoc.Null {
		return nil
	}
	return new(Decode(&decode.Decoder{}, Schema.Loosen(doc.Get("restart"))))
}

// Decode reads the key restart.
func Decode(d *decode.Decoder, section yamldoc.Node) Rules {
	const shortest, longest = 10 * time.Second, 24 * time.Hour
	rules := Default()
	rules.Manual = d.Choice(section, "mode", modes...) == "manual"
	if limit, given := section.Get("maxPerHour").Value().(int); given {
		if rules.MaxPerHour = limit; limit < 1 {
			d.Invalid(section.Get("maxPerHour"), "write 1 or more, or use mode: manual", "maxPerHour allows no restart")
		}
	}
	rules.OnConfigChange, _ = section.Get("onConfigChange").Value().(bool)
	renews := section.Get("renewCertificates")
	rules.RenewCertificates, _ = renews.Value().(bool)
	if rules.RenewCertificates && rules.Manual {
		d.Invalid(renews, "remove one of the two; restart.windows says when the daemon may restart", "renewCertificates needs restarts that mode: manual forbids")
	}
	if timeout := section.Get("timeout"); timeout.Kind == yamldoc.Scalar {
		var err error
		if rules.Timeout, err = time.ParseDuration(strings.ReplaceAll(timeout.Text, " ", "")); err != nil {
			d.Invalid(timeout, "write a number with its unit, such as 90s or 10m", "%q is not a length of time", timeout.Text)
		} else if rules.Timeout < shortest || rules.Timeout > longest {
			d.Invalid(timeout, "write from 10s to 24h", "a restart cannot be given %s", timeout.Text)
		}
	}
	if share := section.Get("maxUnavailable"); share.Kind == yamldoc.Scalar {
		digits, percent := strings.CutSuffix(share.Text, "%")
		number, _ := strconv.Atoi(strings.TrimSpace(digits))
		if rules.MaxUnavailable = (Share{number, percent}); number < 1 || percent && number > 100 {
			d.Invalid(share, "write a number of workers from 1 up, or a share such as 10%", "%q is not a value of maxUnavailable", share.Text)
		}
	}
	for _, item := range section.Get("windows").Items {
		window, err := ParseWindow(item.Text)
		if err != nil && item.Kind == yamldoc.Scalar {
			d.Invalid(item, `write days, hours and zone in quotes, such as "Sat,Sun 02:00-05:00 Europe/Berlin"`, "%q is not a window: %v", item.Text, err)
		}
		rules.Windows = append(rules.Windows, window)
	}
	return rules
}
