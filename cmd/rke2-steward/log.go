package main

import (
	"fmt"

	"github.com/coreos/go-systemd/v22/journal"
	"github.com/sirupsen/logrus"
)

// newLog returns the daemon's log, which goes to standard error.
func (a *app) newLog(level logrus.Level) *logrus.Logger {
	toJournal := logsToJournal()
	// The journal stamps each line itself.
	var formatter logrus.Formatter = &logrus.TextFormatter{DisableTimestamp: toJournal, FullTimestamp: true}
	if a.json() {
		formatter = &logrus.JSONFormatter{}
	}
	if toJournal {
		formatter = withPriority{formatter}
	}
	log := logrus.New()
	log.SetLevel(level)
	log.SetOutput(stderr)
	log.SetFormatter(formatter)
	return log
}

// logsToJournal reports whether standard error leads to the journal itself, and not to a pipe or a file of a service's script.
func logsToJournal() bool {
	isJournal, _ := journal.StderrIsJournalStream()
	return isJournal
}

var priorities = map[logrus.Level]journal.Priority{
	logrus.PanicLevel: journal.PriCrit,
	logrus.FatalLevel: journal.PriCrit,
	logrus.ErrorLevel: journal.PriErr,
	logrus.WarnLevel:  journal.PriWarning,
	logrus.InfoLevel:  journal.PriInfo,
	logrus.DebugLevel: journal.PriDebug,
	logrus.TraceLevel: journal.PriDebug,
}

// priorityPrefix begins a line for the journal, which takes it off and files the line under that priority.
func priorityPrefix(level logrus.Level) string { return fmt.Sprintf("<%d>", priorities[level]) }

// withPriority lets `journalctl -p warning` choose among the daemon's lines.
type withPriority struct{ logrus.Formatter }

func (f withPriority) Format(entry *logrus.Entry) ([]byte, error) {
	line, err := f.Formatter.Format(entry)
	return append([]byte(priorityPrefix(entry.Level)), line...), err
}
