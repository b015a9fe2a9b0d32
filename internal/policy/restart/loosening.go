package restart

import (
	"fmt"
	"slices"
)

// Loosening says in what a restart section allows more than an earlier one, or is "". The timeout allows nothing.
func (r Rules) Loosening(earlier Rules) string {
	switch {
	case earlier.Manual && !r.Manual:
		return "ends restart.mode: manual"
	case len(earlier.Windows) > 0 && !areWithin(r.Windows, earlier.Windows):
		return "widens or removes restart.windows"
	case r.MaxPerHour > earlier.MaxPerHour:
		return fmt.Sprintf("raises restart.maxPerHour to %d", r.MaxPerHour)
	case r.MaxUnavailable.mayExceed(earlier.MaxUnavailable):
		return "raises restart.maxUnavailable"
	case r.OnConfigChange && !earlier.OnConfigChange:
		return "turns on restart.onConfigChange"
	case r.RenewCertificates && !earlier.RenewCertificates:
		return "turns on restart.renewCertificates"
	}
	return ""
}

// AddsRestraintTo reports whether a section loosens nothing of an earlier one, and brings manual mode or the first windows.
func (r Rules) AddsRestraintTo(earlier Rules) bool {
	adds := r.Manual && !earlier.Manual || len(r.Windows) > 0 && len(earlier.Windows) == 0
	return adds && r.Loosening(earlier) == ""
}

// Under returns the section with nothing in it that allows more than the one in force. Where both have windows, it has its own.
func (r Rules) Under(inForce Rules) Rules {
	r.Manual = r.Manual || inForce.Manual
	r.MaxPerHour = min(r.MaxPerHour, inForce.MaxPerHour)
	r.OnConfigChange = r.OnConfigChange && inForce.OnConfigChange
	r.RenewCertificates = r.RenewCertificates && inForce.RenewCertificates
	if len(r.Windows) == 0 {
		r.Windows = inForce.Windows
	}
	if r.MaxUnavailable.mayExceed(inForce.MaxUnavailable) {
		r.MaxUnavailable = inForce.MaxUnavailable
	}
	return r
}

// mayExceed reports whether a share is the larger one in a cluster of some size.
func (s Share) mayExceed(other Share) bool {
	if s.Percent == other.Percent {
		return s.Number > other.Number
	}
	return s != Share{Number: 1}
}

type minutesOfWeek [7 * minutesPerDay]bool

// areWithin reports whether some windows are never open unless one of some others is, in the same zone. No window means always.
func areWithin(windows, others []Window) bool {
	open := map[string]*minutesOfWeek{}
	for _, other := range others {
		zone := other.zone.String()
		if open[zone] == nil {
			open[zone] = &minutesOfWeek{}
		}
		for from, to := range other.spans() {
			for minute := from; minute < to; minute++ {
				open[zone][minute%len(minutesOfWeek{})] = true
			}
		}
	}
	return len(windows) > 0 && !slices.ContainsFunc(windows, func(window Window) bool { return !window.isWithin(open[window.zone.String()]) })
}

func (w Window) isWithin(open *minutesOfWeek) bool {
	for from, to := range w.spans() {
		for minute := from; minute < to; minute++ {
			if open == nil || !open[minute%len(open)] {
				return false
			}
		}
	}
	return true
}

// spans gives the minutes at which the window opens and closes on each of its days, counted from the start of Sunday.
func (w Window) spans() map[int]int {
	end := w.close
	if end < w.open {
		end += minutesPerDay
	}
	spans := map[int]int{}
	for day, opens := range w.days {
		if opens {
			spans[day*minutesPerDay+w.open] = day*minutesPerDay + end
		}
	}
	return spans
}
