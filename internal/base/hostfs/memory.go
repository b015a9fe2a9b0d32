package hostfs

import (
	"regexp"
	"strconv"
)

// MemoryFile is what MemoryOf reads.
const MemoryFile = "/proc/meminfo"

var memoryLine = regexp.MustCompile(`(?m)^(MemTotal|MemAvailable):\s*(\d{1,15}) kB`)

// MemoryOf leaves at zero what the file does not say.
func MemoryOf(meminfo []byte) Space {
	bytesOf := map[string]int64{}
	for _, match := range memoryLine.FindAllSubmatch(meminfo, -1) {
		kibibytes, _ := strconv.ParseInt(string(match[2]), 10, 64) // The pattern has bounded it.
		bytesOf[string(match[1])] = kibibytes << 10
	}
	return Space{Total: bytesOf["MemTotal"], Available: bytesOf["MemAvailable"]}
}
