# docs/development.md describes these targets.

PYTHON ?= python3
VENV ?= .venv
PAIMON_VENV ?= .venv-paimon
FUZZTIME ?= 10s
FUZZ_PACKAGES ?= ./...

GOLANGCI_VERSION := v2.15.0
GOLANGCI := $(CURDIR)/.tools/golangci-lint-$(GOLANGCI_VERSION)/golangci-lint
MINIO_VERSION := 2025.01.20.14.49.07
MINIO_INSTALLED := .tools/minio/.installed-$(MINIO_VERSION)
AZURITE_VERSION := 3.35.0
AZURITE_INSTALLED := .tools/azurite/.installed-$(AZURITE_VERSION)
FAKE_GCS_VERSION := v1.56.1
FAKE_GCS_INSTALLED := .tools/fake-gcs-server/.installed-$(FAKE_GCS_VERSION)
PEERS := $(VENV)/.installed
PAIMON_PEER := $(PAIMON_VENV)/.installed
PAIMON_JARS := .tools/paimon-java

# Other releases of pylance and LanceDB. Each has a folder of its own, and takes pyarrow and the rest from $(VENV).
RELEASES := $(basename $(notdir $(wildcard interop/releases/requirements/*.txt)))
RELEASES_DIR := .tools/releases
RELEASE_PEERS := $(RELEASES:%=$(RELEASES_DIR)/%/.installed)
# The pylance of $(VENV) takes its turn too.
CURRENT_RELEASE := $(subst ==,-,$(shell grep '^pylance==' interop/requirements.txt))
RELEASE_SUITES := $(addprefix interop-,$(RELEASES) $(CURRENT_RELEASE))

# The packages that start goroutines or are shared between them.
CONCURRENT := . ./internal/table/diff ./internal/cluster ./lance ./lance/internal/dataset ./lance/internal/index ./lance/internal/upkeep ./lance/internal/encode ./lance/internal/file ./lance/internal/vector ./paimon ./source \
	./internal/merge ./internal/store/exchange ./internal/fileformat/files ./internal/arrays/keys ./internal/fileformat/parquet ./internal/base/pool ./internal/store ./internal/store/local ./internal/store/option ./internal/store/object ./internal/store/azure ./internal/store/gcs ./internal/store/s3 \
	./internal/fileformat/textfile ./internal/table/conformance ./lance/internal/fulltext ./internal/blob ./internal/merge/backfill ./internal/merge/follow

# Tests that put many inputs through paths that others also take, and that the race detector makes too slow.
SWEEPS := ^Fuzz|^TestFaults|^Test(Interrupts|LostRace)$$|TestEveryKeyType|TestDamage|TestSnappy|AgreesWithPlainGo
SWEEPS := $(SWEEPS)|^TestRequestsInARowOn|^Test(EveryStoreTakesAsManyRequestsInARow|ObjectsReadBack|OperationsOnObjectStores)$$
SWEEPS := $(SWEEPS)|^Test(KeyThatRepeatsOnBothSides|BatchesAreCutByDecodedBytes|VeryWide|AbsentFields)$$
# Tests that count allocated bytes. Under the race detector, pools drop buffers at random.
ALLOCATIONS := ^TestLargeBlobsStream$$

export CGO_ENABLED := 0

.PHONY: build paimon-server wheel dist check-install test race poison demo peers interop interop-lance interop-others interop-hosts interop-releases $(RELEASE_SUITES) interop-java lint bench fuzz generate minio emulators

build:
	go build -o bin/graft ./cmd/graft

# The REST catalog that the interop tests start.
paimon-server:
	go build -o bin/paimon-server ./internal/rest/paimontest/serve

# GOOS and GOARCH choose another platform.
wheel:
	GOFLAGS="$(GOFLAGS) -trimpath" $(PYTHON) -m pip wheel --quiet --disable-pip-version-check --no-deps --wheel-dir dist ./python

# The Python package needs a POSIX system, so Windows gets no wheel.
dist:
	@set -e; for os in linux darwin windows; do for arch in amd64 arm64; do \
		export GOOS=$$os GOARCH=$$arch; echo "$$os/$$arch"; \
		go build -trimpath -ldflags="-s -w" -o "dist/graft-$$os-$$arch$$(go env GOEXE)" ./cmd/graft; \
		[ $$os = windows ] || $(MAKE) --silent wheel; \
	done; done

check-install: dist
	PYTHON=$(PYTHON) sh tools/check-install.sh

test:
	go test ./...

# make lint runs go vet, so these two need not repeat it for their own builds.
race:
	CGO_ENABLED=1 GORACE=atexit_sleep_ms=0 go test -race -vet=off -short -skip '$(SWEEPS)|$(ALLOCATIONS)' $(CONCURRENT)

poison:
	go test -tags poison -vet=off -short ./...

demo: build
	sh examples/demo.sh bin/graft

peers: $(PEERS) $(PAIMON_PEER) $(PAIMON_JARS)/.installed $(RELEASE_PEERS) minio emulators

# A suite keeps about one core busy, so two run at once.
interop: build paimon-server peers
	$(MAKE) --jobs=2 interop-lance interop-others interop-hosts interop-java $(RELEASE_SUITES)

interop-lance:
	$(VENV)/bin/python -m pytest interop $(PYTEST_FLAGS)

interop-others:
	$(VENV)/bin/python -m bench.cluster python -m pytest interop/cluster $(PYTEST_FLAGS)
	$(PAIMON_VENV)/bin/python -m pytest interop/test_paimon*.py $(PYTEST_FLAGS)
	$(PAIMON_VENV)/bin/python -m bench.cluster python -m pytest interop/cluster/test_paimon*.py $(PYTEST_FLAGS)

interop-hosts: build $(PEERS) minio
	$(VENV)/bin/python -m bench.cluster python -m pytest interop/hosts $(PYTEST_FLAGS)

interop-releases: build $(PEERS) $(RELEASE_PEERS)
	$(MAKE) --jobs=2 $(RELEASE_SUITES)

$(RELEASE_SUITES): interop-%:
	RELEASE=$* PYTHONPATH="$(CURDIR)/$(RELEASES_DIR)/$*" $(VENV)/bin/python -m pytest interop/releases $(PYTEST_FLAGS)

interop-java: build paimon-server $(PAIMON_PEER) $(PAIMON_JARS)/.installed
	PAIMON_JARS="$(PAIMON_JARS)" $(PAIMON_VENV)/bin/python -m pytest interop/java $(PYTEST_FLAGS)

lint: $(GOLANGCI) $(PEERS)
	go vet ./...
	$(GOLANGCI) run ./...
	for tool in tools/*/; do (cd $$tool && go vet ./... && $(GOLANGCI) run ./...) || exit; done
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy

bench: build $(PEERS) $(PAIMON_PEER) $(if $(filter minio far-%,$(or $(WORKLOADS),minio)),minio) \
		$(if $(filter paimon-keyed-scan,$(or $(WORKLOADS),paimon-keyed-scan)),$(PAIMON_JARS)/.installed)
	PAIMON_VENV="$(PAIMON_VENV)" $(VENV)/bin/python -m bench $(WORKLOADS) $(if $(SCALE),--scale $(SCALE)) $(if $(SEED),--seed $(SEED)) \
		$(if $(VARIANT),--variant $(VARIANT)) --chart docs/speed.svg $(if $(RUNS),--runs $(RUNS)) $(if $(DATA),--data "$(DATA)")

# go test fuzzes one target of one package at a time. Left alone, it spends most of the time shrinking inputs.
fuzz:
	@set -e; packages=$$(go list $(FUZZ_PACKAGES)); for package in $$packages; do \
		names=$$(go test -list '^Fuzz' $$package); \
		for target in $$(echo "$$names" | grep '^Fuzz'); do \
			echo "$$package $$target"; \
			go test -run '^$$' -fuzz "^$$target$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 10x $$package; \
		done; \
	done

generate:
	go generate ./...

$(PEERS): interop/requirements.txt
$(PAIMON_PEER): interop/requirements-paimon.txt
$(PEERS) $(PAIMON_PEER):
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check -r $<
	touch $@

$(RELEASES_DIR)/%/.installed: interop/releases/requirements/%.txt | $(PEERS)
	rm -rf "$(@D)"
	$(VENV)/bin/python -m pip install --quiet --disable-pip-version-check --no-deps --target "$(@D)" -r $<
	touch $@

$(PAIMON_JARS)/.installed: interop/java/pom.xml
	@command -v mvn >/dev/null || { echo "fetching Paimon's Java library needs Maven; install that and a JDK, 17 or later" >&2; exit 1; }
	rm -rf "$(@D)"
	mvn --batch-mode --quiet --file $< org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies \
		-DoutputDirectory="$(CURDIR)/$(@D)"
	touch $@

$(GOLANGCI):
	GOBIN="$(@D)" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_VERSION)

# MINIO may name a server binary to use instead.
minio: $(if $(MINIO),,$(MINIO_INSTALLED))

$(MINIO_INSTALLED):
	@command -v micromamba >/dev/null || \
		{ echo "installing MinIO needs micromamba; install that, or set MINIO to the path of a minio binary" >&2; exit 1; }
	rm -rf "$(@D)"
	micromamba create --quiet --yes --prefix "$(CURDIR)/$(@D)" --override-channels --channel conda-forge minio-server=$(MINIO_VERSION)
	touch $@

emulators: $(AZURITE_INSTALLED) $(FAKE_GCS_INSTALLED)

$(AZURITE_INSTALLED):
	@command -v npm >/dev/null || { echo "installing Azurite needs npm; install Node.js, 20 or later" >&2; exit 1; }
	rm -rf "$(@D)"
	npm install --silent --no-audit --no-fund --ignore-scripts --no-package-lock --prefix "$(CURDIR)/$(@D)" azurite@$(AZURITE_VERSION)
	touch $@

# The tag leaves out a fifth of its packages, which only a client of Google's own network needs.
$(FAKE_GCS_INSTALLED):
	rm -rf "$(@D)"
	GOBIN="$(CURDIR)/$(@D)" go install -tags disable_grpc_modules -ldflags=-w github.com/fsouza/fake-gcs-server@$(FAKE_GCS_VERSION)
	touch $@
