# Every target installs what it needs, into $(WEIR_TOOLS). `make` lists them.

export WEIR_TOOLS ?= $(HOME)/.cache/weir
export PATH := $(WEIR_TOOLS)/bin:$(PATH)

# By path, since make looks up a plain command in the PATH that it started with.
CARGO := env cargo
PYTEST := $(WEIR_TOOLS)/bin/pytest
PYTHON := PYTHONPATH=tests:. $(WEIR_TOOLS)/venv/bin/python
# Tests spend most of their time waiting for brokers, so they run on more processes than cores.
JOBS ?= 4
# One at a time, since they share a cluster. The first one's time includes starting it.
CLUSTER_TESTS := scripts/cluster install && $(PYTEST) --timeout 900 tests/cluster --ignore tests/cluster/argocd

.PHONY: help demo test test-cluster test-argocd check lint generate image chaos conformance bench test-cli-install
.PHONY: setup debug release
.NOTPARALLEL:

help:
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 18

demo: debug ## Run a flow on a throwaway cluster: a delivery, a retry and a dead letter
	scripts/setup demo
	$(PYTHON) scripts/demo.py

test: setup debug ## Run every test but those of test-argocd
	$(CARGO) test --workspace --locked
	$(PYTEST) --numprocesses $(JOBS) --ignore tests/cluster
	$(CLUSTER_TESTS)

test-cluster: setup debug ## Run only the tests that need a cluster
	$(CLUSTER_TESTS)

test-argocd: setup debug ## Install Weir and change a flow through a real Argo CD, which is built first
	scripts/setup argocd
	scripts/cluster install
	$(PYTEST) --timeout 1800 tests/cluster/argocd

check: setup debug ## Run the quick tests: no cluster, chaos or conformance
	$(CARGO) test --workspace --locked
	$(PYTEST) --numprocesses $(JOBS) $(addprefix --ignore tests/,cluster chaos conformance)

lint: ## Check formatting, lints, types and licences
	scripts/setup build python kubernetes lint bench
	scripts/lint

generate: ## Write the CRDs, the JSON Schema and the generated docs again
	scripts/setup build
	WEIR_REGENERATE=1 $(CARGO) test --workspace --locked --test generated

image: release ## Write target/weir-image.tar, tagged localhost/weir:dev
	scripts/image target/release

chaos: setup release ## Kill workers and brokers under load, and count the messages
	WEIR_BIN=target/release tests/chaos/run $(ARGS)

conformance: setup debug ## Hold every source, target and broker to the same promises
	$(PYTEST) --numprocesses $(JOBS) tests/conformance

bench: release ## Race Weir against Camel and a C relay; ARGS=--help lists the options
	scripts/setup python rabbitmq servers files java bench $(if $(findstring profile,$(ARGS)),profilers)
	WEIR_BIN=target/release $(PYTHON) -m bench $(ARGS)

test-cli-install: setup ## Install the CLI from the last commit with `cargo install --git`, and run a flow
	$(CARGO) install --locked --git file://$(CURDIR) --root target/installed weir
	WEIR_BIN=target/installed/bin $(PYTEST) tests/examples

setup:
	scripts/setup

debug:
	scripts/setup build
	$(CARGO) build --workspace --locked

release:
	scripts/setup build
	$(CARGO) build --workspace --locked --release
