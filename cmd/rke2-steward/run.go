package main

import (
	"fmt"
	"os"
	"runtime/debug"

	"github.com/prometheus/exporter-toolkit/web"
	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"

	"github.com/rke2-steward/rke2-steward/agent"
	"github.com/rke2-steward/rke2-steward/internal/show/metrics"
)

func (a *app) runCommand() *cobra.Command {
	var address, webConfig, level string
	var takesRequests bool
	command := &cobra.Command{
		Use: "run", Short: "Run the daemon, as rke2-steward.service does", Args: cobra.NoArgs,
		Long: `Run the daemon. It watches the policy and RKE2's config, and serves /metrics and /healthz.

To give the service flags, write ARGS="..." in /etc/default/rke2-steward.`,
		RunE: func(command *cobra.Command, _ []string) error {
			parsed, err := logrus.ParseLevel(level)
			if err != nil {
				return usageError{err}
			}
			log := a.newLog(parsed)
			a.isDaemon = true
			a.windsDown.Store(true)
			a.engine.Await = nil
			// As a service it goes on without metrics, and keeps trying: a lost certificate must not cost the node its rollback.
			if err := web.Validate(webConfig); err != nil && os.Getenv("NOTIFY_SOCKET") == "" {
				return fmt.Errorf("--web.config.file %s: %w", webConfig, err)
			}

			if os.Getenv("GOGC") == "" {
				debug.SetGCPercent(50) // the heap that a change leaves behind is then 1 MiB less scattered
			}
			collector := &metrics.Collector{Version: buildVersion(), Store: a.engine.Observer.Store()}
			a.engine.OptedOut = !takesRequests
			daemon := agent.New(a.engine, collector, log)
			if address != "" {
				go serve(command.Context(), address, webConfig, routes(collector, daemon), log)
			}
			log.WithField("version", buildVersion()).Info("started")
			return daemon.Run(command.Context())
		},
	}
	command.Flags().StringVar(&address, "web.listen-address", "127.0.0.1:9847", "`ADDRESS` of /metrics and /healthz; empty for none")
	command.Flags().StringVar(&webConfig, "web.config.file", "", "Prometheus web config `FILE`, for TLS and basic auth")
	command.Flags().StringVar(&level, "log.level", "info", "least `LEVEL` that is logged: debug, info, warn or error")
	command.Flags().BoolVar(&takesRequests, "cluster-requests", true, "act on apply, restart and rollback with --cluster; =false opts this node out")
	return command
}
