package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/rke2-steward/rke2-steward/internal/node/store"
)

func (a *app) historyCommand() *cobra.Command {
	return &cobra.Command{
		Use: "history", Short: "Show the last hundred changes, the oldest first", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			state, err := a.engine.Observer.Store().Outline()
			if err != nil {
				return err
			}
			return report(a, historyReportOf(state), func() { printHistory(state.History) }, nil)
		},
	}
}

type historyReport struct {
	History []store.Event `json:"history"`
}

func historyReportOf(state *store.State) historyReport {
	return historyReport{History: append([]store.Event{}, state.History...)}
}

func printHistory(events []store.Event) {
	if len(events) == 0 {
		fmt.Fprintln(stdout, "The steward has changed nothing here.")
		return
	}
	rows := [][]string{{"WHEN", "WHAT", "BY", "POLICY", "REVISION", "OUTCOME", "DETAIL"}}
	for _, event := range events {
		rows = append(rows, []string{
			stamp(event.Time), string(event.Kind), string(event.By), string(event.Policy), event.Revision.Name(), event.OutcomeInWords(), event.Detail,
		})
	}
	printTable(rows)
}
