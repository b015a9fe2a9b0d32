package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"runtime/debug"
	"time"

	"github.com/coreos/go-systemd/v22/journal"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/exporter-toolkit/web"
	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"

	"github.com/rke2-steward/rke2-steward/agent"
	"github.com/rke2-steward/rke2-steward/internal/base/clock"
	"github.com/rke2-steward/rke2-steward/internal/show/metrics"
	"github.com/rke2-steward/rke2-steward/internal/trial/twin"
)

func (a *app) runCommand() *cobra.Command {
	var address, webConfig, level string
	var takesRequests, takesFiles bool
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
			a.engine.RefusesFiles = !takesFiles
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
	command.Flags().BoolVar(&takesRequests, "cluster-requests", true, "act on commands with --cluster; =false opts this node out")
	command.Flags().BoolVar(&takesFiles, "deliveries", true, "let a server deliver this node's policy; =false opts out of that alone")
	return command
}

func routes(collector *metrics.Collector, daemon *agent.Agent) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		if !daemon.Alive() {
			http.Error(w, "the daemon's loop hangs", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	return mux
}

// serve never ends the daemon: a port that is taken, or an address that is not up yet, must not keep it from a rollback.
func serve(ctx context.Context, address, webConfig string, handler http.Handler, log *logrus.Logger) {
	flags := &web.FlagConfig{WebListenAddresses: &[]string{address}, WebConfigFile: &webConfig, WebSystemdSocket: new(false)}
	for ctx.Err() == nil {
		server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 5 * time.Minute}
		if err := web.ListenAndServe(server, flags, slog.New(slog.DiscardHandler)); !errors.Is(err, http.ErrServerClosed) {
			log.WithError(err).Error("cannot serve metrics; trying again in a minute")
		}
		clock.System{}.Sleep(ctx, time.Minute)
	}
}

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

// signOffCommand is for the package's script, since a daemon cannot tell a removal from a stop.
func (a *app) signOffCommand() *cobra.Command {
	return &cobra.Command{
		Use: "sign-off", Short: "Tell the cluster that the steward is being removed from this node", Args: cobra.NoArgs, Hidden: true,
		RunE: func(command *cobra.Command, _ []string) error {
			return a.engine.Leave(command.Context())
		},
	}
}

// doorCommand is the steward's own process inside a twin's network.
func doorCommand() *cobra.Command {
	return &cobra.Command{
		Use: twin.DoorCommand + " SOCKET", Short: "Pass connections on to a twin's API server", Args: cobra.ExactArgs(1), Hidden: true,
		RunE: func(_ *cobra.Command, args []string) error { return twin.ServeDoor(args[0]) },
	}
}
