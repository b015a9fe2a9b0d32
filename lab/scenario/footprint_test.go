package scenario_test

import (
	"fmt"
	"regexp"
	"strconv"
	"time"
)

const mebibyte = 1 << 20

// footprint is what the daemon holds.
type footprint struct {
	started           float64
	goroutines, files float64
	heapMiB, rssMiB   float64
}

func (f footprint) String() string {
	return fmt.Sprintf("%.0f goroutines, %.0f open files, %.2f MiB of heap, %.1f MiB resident", f.goroutines, f.files, f.heapMiB, f.rssMiB)
}

// footprint takes the least of each figure over half a minute, which leaves out a pass that is under way.
func (n node) footprint() (least footprint) {
	for i := range 6 {
		time.Sleep(5 * time.Second)
		metrics := n.sh("curl -sf 127.0.0.1:9847/metrics")
		value := func(name string) float64 {
			number, err := strconv.ParseFloat(regexp.MustCompile(`(?m)^` + name + ` (\S+)$`).FindStringSubmatch(metrics)[1], 64)
			must(n.t, err)
			return number
		}
		now := footprint{
			value("process_start_time_seconds"), value("go_goroutines"), value("process_open_fds"),
			value("go_memstats_heap_alloc_bytes") / mebibyte, value("process_resident_memory_bytes") / mebibyte,
		}
		if i == 0 {
			least = now
		}
		least = footprint{now.started, min(least.goroutines, now.goroutines), min(least.files, now.files), min(least.heapMiB, now.heapMiB), min(least.rssMiB, now.rssMiB)}
	}
	return least
}
