# The last tag, or 0.1.0 before there is one; then the number of commits since, so that packages upgrade in order.
VERSION ?= $(shell (git describe --tags --match 'v*' 2>/dev/null || echo "v0.1.0-$$(git rev-list --count HEAD 2>/dev/null || echo 0)-") | \
	sed -E 's/^v//; s/-([0-9]+)-.*/+\1/')
GOARCH ?= $(shell go env GOARCH)
DEB ?= dist/
export SOURCE_DATE_EPOCH ?= $(shell git log -1 --format=%ct 2>/dev/null || date +%s)

# Build tools are kept out of go.mod, and installed once for each version.
TOOLS := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/rke2-steward-tools
NFPM_VERSION := v2.48.0
LINT_VERSION := v2.15.0
NFPM := $(TOOLS)/nfpm-$(NFPM_VERSION)/nfpm
LINT := $(TOOLS)/golangci-lint-$(LINT_VERSION)/golangci-lint

# One set of flags for every go command, so that they share the build cache. grpcnotrace saves 5 MiB.
export CGO_ENABLED := 0
export GOFLAGS := -trimpath -buildvcs=false -tags=grpcnotrace
BUILD := go build -ldflags '-s -w -X main.version=$(VERSION)'

.PHONY: build package deb payload test unit lab-test lint demo clean

build:
	$(BUILD) -o bin/rke2-steward ./cmd/rke2-steward

package: $(NFPM)
	mkdir -p dist
	for arch in amd64 arm64; do \
		$(MAKE) --no-print-directory deb GOARCH=$$arch && \
		ARCH=$$arch VERSION=$(VERSION) $(NFPM) package --packager rpm --target dist/ || exit; \
	done

deb: payload $(NFPM)
	mkdir -p dist
	ARCH=$(GOARCH) VERSION=$(VERSION) $(NFPM) package --packager deb --target $(DEB)

payload:
	GOOS=linux GOARCH=$(GOARCH) $(BUILD) -o bin/$(GOARCH)/rke2-steward ./cmd/rke2-steward

test: unit lab-test

unit:
	go test ./...

lab-test:
	@if [ "$$(id -u)" = 0 ]; then \
		RKE2_STEWARD_LAB=1 go test -count=1 -timeout 60m -parallel 4 -v ./lab/scenario; \
	else \
		echo "SKIPPED: the lab boots containers, which needs root. Run 'sudo make test' for all tests."; \
	fi

lint: $(LINT)
	go vet ./...
	$(LINT) run ./...

demo: build
	go run ./lab demo

clean:
	rm -rf bin dist

$(NFPM):
	env -u GOARCH GOBIN=$(@D) go install github.com/goreleaser/nfpm/v2/cmd/nfpm@$(NFPM_VERSION)

$(LINT):
	env -u GOARCH GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)
