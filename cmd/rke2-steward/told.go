package main

import "strings"

// told is what a command has printed, so that it says each cause once.
type told struct{ text strings.Builder }

// shortestCause keeps a word such as "live" from passing for a cause.
const shortestCause = 24

func (t *told) has(cause string) bool {
	return len(cause) >= shortestCause && strings.Contains(t.text.String(), cause)
}

// news notes a line, and returns it without the causes that have been told. A cause follows a colon or a semicolon.
// A line that is told as a whole is returned whole, since it is then about another node.
func (t *told) news(line string) string {
	if t.has(line) {
		return line
	}
	var kept []string
	for i, clause := range strings.Split(line, "; ") {
		if i == 0 || !t.has(clause) {
			kept = append(kept, t.withoutCause(clause))
		}
	}
	news := strings.Join(kept, "; ")
	t.text.WriteString(news + "\n")
	return news
}

func (t *told) withoutCause(clause string) string {
	parts := strings.Split(clause, ": ")
	for i := 1; i < len(parts); i++ {
		if t.has(strings.Join(parts[i:], ": ")) {
			return strings.Join(parts[:i], ": ")
		}
	}
	return clause
}
