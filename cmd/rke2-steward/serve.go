package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/exporter-toolkit/web"
	"github.com/sirupsen/logrus"

	"github.com/rke2-steward/rke2-steward/agent"
	"github.com/rke2-steward/rke2-steward/internal/base/clock"
	"github.com/rke2-steward/rke2-steward/internal/show/metrics"
)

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
