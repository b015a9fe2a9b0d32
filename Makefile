# The last tag, or 0.1.0 before there is one; then the number of commits since, so that packages upgrade in order.
# So the first tag must be above 0.1.0. A tree without the whole history needs VERSION=.
VERSION ?= $(shell (git describe --tags --match 'v*' 2>/dev/null || echo "v0.1.0-$$(git rev-list --count HEAD 2>/dev/null || echo 0)-") | \
	sed -E 's/^v//; s/-([0-9]+)-.*/+\1/; s/-/~/g')
GOARCH ?= $(shell go env GOARCH)
DEB ?= dist/
RPM ?= dist/
PREFIX ?= /usr/local
FUZZTIME ?= 1m
RUNS ?= 10000
LAB_TESTS ?= .
export SOURCE_DATE_EPOCH ?= $(shell git log -1 --format=%ct 2>/dev/null || stat -c %Y go.mod)

# Build tools are kept out of go.mod, and installed once for each version.
TOOLS := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/rke2-steward-tools
NFPM_VERSION := v2.48.0
LINT_VERSION := v2.15.0
ACTIONLINT_VERSION := v1.7.12
ACTIONLINT := $(TOOLS)/actionlint-$(ACTIONLINT_VERSION)/actionlint
NFPM := $(TOOLS)/nfpm-$(NFPM_VERSION)/nfpm
LINT := $(TOOLS)/golangci-lint-$(LINT_VERSION)/golangci-lint

# One set of flags for every go command, so that they share the build cache. grpcnotrace saves 5 MiB.
TAGS := grpcnotrace
export CGO_ENABLED := 0
export GOFLAGS := -trimpath -buildvcs=false -tags=$(TAGS)
# Most of the daemon's memory is its binary. These packages are 2.5 MiB smaller with no inlining. The standard library and the YAML parser keep it.
NO_INLINING := $(foreach host,github.com go.etcd.io go.uber.org google.golang.org k8s.io,-gcflags=$(host)/...=-l)
BUILD := go build $(NO_INLINING) -ldflags '-s -w -X main.version=$(VERSION)'
SOURCES := bin/version Makefile go.mod go.sum $(shell find cmd agent render systemd watcher internal -name testdata -prune -o -print)
IN_LAB := RKE2_STEWARD_LAB=1 go test -count=1

.PHONY: build install uninstall package deb rpm payload test test-all acceptance unit race simulate lab-test lint bench soak configs fuzz demo clean FORCE

# These are files, so that `sudo make install` after `make` needs no Go on root's PATH.
build: bin/rke2-steward bin/share/made

# Each of these two changes only when its value does. The manual and the licences are the same for every architecture.
STAMP = mkdir -p bin; echo "$(1)" | cmp -s - $@ || echo "$(1)" >$@

bin/version: FORCE
	@$(call STAMP,$(VERSION) $(SOURCE_DATE_EPOCH))

bin/architecture: FORCE
	@$(call STAMP,$$GOARCH)

bin/rke2-steward: $(SOURCES) bin/architecture
	$(BUILD) -o $@ ./cmd/rke2-steward

bin/share/made: $(SOURCES) docs/reference/policy.md packaging/generate.sh packaging/licenses.sh
	env -u GOARCH $(BUILD) -tags=$(TAGS),manual -o bin/generator ./cmd/rke2-steward
	packaging/generate.sh bin/generator bin/share $(VERSION)
	touch $@

install: build
	packaging/install.sh install '$(DESTDIR)' '$(PREFIX)'

uninstall:
	packaging/install.sh uninstall '$(DESTDIR)' '$(PREFIX)'

package:
	$(MAKE) --no-print-directory deb rpm GOARCH=amd64
	$(MAKE) --no-print-directory deb rpm GOARCH=arm64

# PACK makes a package of the kind that the target names, from nfpm.yaml and the list of files.
# Its argument is the file or the folder to write.
define PACK
cp nfpm.yaml bin/$(GOARCH)/$@.yaml
packaging/contents.sh $@ bin/$(GOARCH)/rke2-steward >>bin/$(GOARCH)/$@.yaml
ARCH=$(GOARCH) VERSION=$(VERSION) $(NFPM) package --config bin/$(GOARCH)/$@.yaml --packager $@ --target $(1)
endef

deb: payload
	$(call PACK,$(DEB))

rpm: payload
	$(call PACK,$(RPM))

payload: bin/share/made $(NFPM)
	mkdir -p dist
	GOOS=linux GOARCH=$(GOARCH) $(BUILD) -o bin/$(GOARCH)/rke2-steward ./cmd/rke2-steward

# The lab's main stories: one server with a rollback, and three servers with a worker.
test: LAB_TESTS = ^(TestPolicyHolds|TestWholeClusterFromOnePlace)$$
test: unit lab-test

test-all: unit lab-test

unit:
	go test -timeout 30m ./...

# The race detector needs a C compiler. It has nothing to find in the simulations, whose processes take turns.
# Left to itself it sleeps for a second at each exit, and the command's tests start hundreds of processes.
SIMULATIONS := TestSimulation|TestProtectionNeverFalls|TestAFileThatIsCutOff|TestADeliverysTraffic|TestADeliveryAndItsRollback
SIMULATIONS := $(SIMULATIONS)|SurvivesAKillAt|WhereverTheDaemonIsKilled|TestApplyThenReleaseLeavesEveryByte|TestWhatIsStoredAndPublished
race:
	CGO_ENABLED=1 GORACE=atexit_sleep_ms=0 go test -race -timeout 45m -skip '$(SIMULATIONS)' ./...

simulate:
	go test -count=1 -timeout 0 -run TestSimulation ./internal/change -runs $(RUNS)

lab-test:
	@if [ "$$(id -u)" = 0 ]; then \
		$(IN_LAB) -timeout 3h -parallel 64 -v -run '$(LAB_TESTS)' ./lab/scenario; \
	else \
		echo "SKIPPED: the lab boots containers, which needs root. Run it with sudo."; \
	fi

# For a throwaway host that runs RKE2. The test refuses to start unless DISPOSABLE is the host's name.
HOST_PACKAGE = bin/acceptance.$(if $(shell command -v dpkg 2>/dev/null),deb,rpm)
acceptance:
	$(if $(DISPOSABLE),,$(error This restarts and breaks the RKE2 of this host. If the host is a throwaway, add DISPOSABLE=$(shell uname -n)))
	$(MAKE) --no-print-directory $(subst .,,$(suffix $(HOST_PACKAGE))) DEB=$(HOST_PACKAGE) RPM=$(HOST_PACKAGE)
	go test -c -o bin/acceptance ./lab/scenario
	bin/acceptance -test.v -test.timeout 2h -test.run '^TestAcceptance$$' \
		-disposable '$(DISPOSABLE)' -package $(HOST_PACKAGE) -results dist/acceptance

lint: $(LINT) $(ACTIONLINT)
	$(ACTIONLINT) .github/workflows/*.yml
	go vet ./...
	go vet -tags=$(TAGS),manual,soak ./...
	$(LINT) run ./...

bench: build
	cd lab/scenario && $(IN_LAB) -timeout 3h -run '^$$' -bench . -benchtime 1x $(ARGS)

soak:
	$(IN_LAB) -tags=$(TAGS),soak -timeout 4h -v -run TestSoak ./lab/scenario $(ARGS)

configs:
	$(IN_LAB) -tags=$(TAGS),soak -timeout 1h -v -run TestTwinOnManyConfigs ./lab/scenario

# go test takes one target at a time. Left to itself, it spends up to a minute on shrinking each new input.
fuzz:
	grep -ro --include='*_test.go' '^func Fuzz[A-Za-z]*' internal render | while IFS=': ' read -r file _ name; do \
		go test "./$${file%/*}" -run '^$$' -fuzz "^$$name$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 20x || exit; \
	done

demo: build
	go run ./lab demo

clean:
	rm -rf bin dist

$(NFPM):
	env -u GOARCH GOBIN=$(@D) go install github.com/goreleaser/nfpm/v2/cmd/nfpm@$(NFPM_VERSION)

$(LINT):
	env -u GOARCH GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)

$(ACTIONLINT):
	env -u GOARCH GOBIN=$(@D) go install github.com/rhysd/actionlint/cmd/actionlint@$(ACTIONLINT_VERSION)
