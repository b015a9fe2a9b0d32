package restart

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // minimal hosts have no zone files
)

const minutesPerDay = 24 * 60

// Window is a weekly span of wall-clock time. One that crosses midnight belongs to the day on which it opens.
type Window struct {
	text        string
	days        [7]bool
	open, close int // minutes after midnight
	zone        *time.Location
}

var windowPattern = regexp.MustCompile(`^([A-Za-z,\s-]*?)\s*(\d{1,2}):(\d\d)\s*-\s*(\d{1,2}):(\d\d)(?:\s+(\S+))?$`)

// ParseWindow reads "[DAYS] HH:MM-HH:MM [ZONE]". With no days it is daily, and with no zone the node's own.
func ParseWindow(text string) (Window, error) {
	window := Window{text: strings.TrimSpace(text), zone: time.Local}
	match := windowPattern.FindStringSubmatch(strings.ReplaceAll(window.text, "–", "-"))
	if match == nil {
		return Window{}, errors.New("it needs hours such as 02:00-05:00")
	}
	var openErr, closeErr, daysErr error
	window.open, openErr = parseClock(match[2], match[3])
	window.close, closeErr = parseClock(match[4], match[5])
	window.days, daysErr = parseDays(match[1])
	if err := cmp.Or(daysErr, openErr, closeErr); err != nil {
		return Window{}, err
	}
	if window.open == window.close || window.open == minutesPerDay {
		return Window{}, errors.New("it must open before it closes; a whole day is 00:00-24:00")
	}
	if zone := match[6]; zone != "" {
		var err error
		if window.zone, err = time.LoadLocation(zone); err != nil {
			return Window{}, fmt.Errorf("%s is not a time zone such as UTC or Europe/Berlin", zone)
		}
	}
	return window, nil
}

func parseClock(hourText, minuteText string) (int, error) {
	hour, _ := strconv.Atoi(hourText)
	minute, _ := strconv.Atoi(minuteText)
	if minute > 59 || hour*60+minute > minutesPerDay {
		return 0, fmt.Errorf("%s:%s is not a time of day", hourText, minuteText)
	}
	return hour*60 + minute, nil
}

func parseDays(text string) (days [7]bool, err error) {
	if text == "" || strings.EqualFold(text, "daily") {
		text = "Sun-Sat"
	}
	for span := range strings.SplitSeq(text, ",") {
		firstName, lastName, isRange := strings.Cut(span, "-")
		if !isRange {
			lastName = firstName
		}
		first, last := weekday(firstName), weekday(lastName)
		if first < 0 || last < 0 {
			return days, fmt.Errorf("%q is not a day or a range of days, such as Sat or Mon-Fri", strings.TrimSpace(span))
		}
		for days[first] = true; first != last; days[first] = true {
			first = (first + 1) % 7
		}
	}
	return days, nil
}

func weekday(name string) int {
	name = strings.ToLower(strings.TrimSpace(name))
	return slices.IndexFunc([]string{"sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday"},
		func(day string) bool { return len(name) >= 3 && strings.HasPrefix(day, name) })
}

// Contains goes by the clock on the wall, so an hour that daylight saving skips
// is never open, and one that it repeats is open twice.
func (w Window) Contains(moment time.Time) bool {
	local := moment.In(w.zone)
	day, minute := local.Weekday(), local.Hour()*60+local.Minute()
	if w.open < w.close {
		return w.days[day] && w.open <= minute && minute < w.close
	}
	return w.days[day] && minute >= w.open || w.days[(day+6)%7] && minute < w.close
}

// Next is the first moment from now on that is inside the window.
func (w Window) Next(now time.Time) time.Time {
	moment := now
	// Two weeks, since daylight saving may skip the whole window once.
	for limit := now.AddDate(0, 0, 15); !w.Contains(moment) && moment.Before(limit); {
		moment = moment.Truncate(time.Minute).Add(time.Minute)
	}
	return moment.In(w.zone)
}

func (w Window) String() string { return w.text }

// MarshalText gives the window as it was written.
func (w Window) MarshalText() ([]byte, error) { return []byte(w.text), nil }

// UnmarshalText reads what MarshalText gave.
func (w *Window) UnmarshalText(text []byte) (err error) {
	*w, err = ParseWindow(string(text))
	return err
}
