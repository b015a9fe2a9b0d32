//go:build soak

package scenario_test

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"
)

// quorumGuard fails the soak if two servers restart at once, or the cluster stops taking writes.
type quorumGuard struct {
	servers   servers
	powerless atomic.Bool // a server's power was cut, and it may not be back yet

	writes   int
	written  time.Time
	longest  time.Duration
	reported bool
}

func (g *quorumGuard) cut()      { g.powerless.Store(true) }
func (g *quorumGuard) restored() { g.powerless.Store(false) }

func (g *quorumGuard) look() {
	// A new leader takes an election, and a request to a server without power takes its time-out.
	const longestPause = 30 * time.Second
	t := g.servers[0].t

	// Of two that change one after the other, at most one is seen changing both before and after the other.
	first, again := g.changing(), g.changing()
	if len(first) > 1 && slices.Equal(first, again) {
		t.Errorf("changing at once: %v", first)
	}

	taken := 0
	for _, n := range g.servers {
		body := fmt.Sprintf(`{"metadata":{"name":"pulse"},"data":{"n":"%d"}}`, g.writes)
		code, _, _ := n.api.Send(http.MethodPut, "/api/v1/namespaces/default/configmaps/pulse", body)
		if code == http.StatusNotFound {
			code, _, _ = n.api.Send(http.MethodPost, "/api/v1/namespaces/default/configmaps", body)
		}
		if code == http.StatusOK || code == http.StatusCreated {
			if g.writes++; g.writes > 1 {
				g.longest = max(g.longest, time.Since(g.written))
			}
			taken, g.written = taken+1, time.Now()
		}
	}
	if taken == 0 && !g.powerless.Load() {
		t.Error("no server takes a write, and all have power")
	}
	if g.writes > 0 && time.Since(g.written) > longestPause && !g.reported {
		g.reported = true
		t.Errorf("no server has taken a write for %s", longestPause)
	}
}

// changing leaves out a change with no restart, which takes no turn.
func (g *quorumGuard) changing() (names []string) {
	for _, n := range g.servers {
		if journal := n.journal(); journal.Phase != "" && !journal.NoRestart {
			names = append(names, n.Name)
		}
	}
	return names
}

// ledger plays an operator who edits RKE2's config while the steward works, and knows every byte that should be there.
type ledger struct {
	servers         servers
	original        map[string]string
	notes, dropIns  map[string][]string
	count, setAside int
}

func newLedger(all servers) *ledger {
	l := &ledger{servers: all, original: map[string]string{}, notes: map[string][]string{}, dropIns: map[string][]string{}}
	for _, n := range all {
		l.original[n.Name] = n.operatorsConfig()
	}
	return l
}

var blockPattern = regexp.MustCompile(`(?s)# BEGIN rke2-steward.*?# END rke2-steward\n`)

func (n node) operatorsConfig() string {
	return blockPattern.ReplaceAllString(n.sh("cat "+configPath), "")
}

// edit appends a comment to config.yaml. With setting, it also adds a drop-in, which a rollback must set aside.
func (l *ledger) edit(n node, setting bool) {
	l.count++
	note := fmt.Sprintf("# note %d.", l.count)
	n.sh(fmt.Sprintf("echo '%s' >>%s", note, configPath))
	l.notes[n.Name] = append(l.notes[n.Name], note)
	if setting {
		line := fmt.Sprintf("kubelet-arg+: [max-pods=%d]", 100+l.count)
		n.write(fmt.Sprintf("%s.d/%03d.yaml", configPath, l.count), line+"\n")
		l.dropIns[n.Name] = append(l.dropIns[n.Name], line)
	}
}

// audit requires each edit to be in place, or in the copy that a rollback kept, and config.yaml to hold nothing else.
func (l *ledger) audit() {
	for _, n := range l.servers {
		config := n.operatorsConfig()
		dropIns := n.sh("cat " + configPath + ".d/* || true")
		saved := n.sh("grep -rh '' /var/lib/rke2-steward/saved || true")
		gone := func(from string) func(string) bool {
			return func(line string) bool {
				if strings.Contains(from, line) {
					return false
				} else if l.setAside++; !strings.Contains(saved, line) {
					n.t.Errorf("%s has lost %q", n.Name, line)
				}
				return true
			}
		}
		l.notes[n.Name] = slices.DeleteFunc(l.notes[n.Name], gone(config))
		l.dropIns[n.Name] = slices.DeleteFunc(l.dropIns[n.Name], gone(dropIns))
		equal(n.t, "config.yaml on "+n.Name, config, l.original[n.Name]+strings.Join(append(slices.Clone(l.notes[n.Name]), ""), "\n"))
	}
}
