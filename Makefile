# Needs only Python 3.14 and Rust 1.100, or later. Everything else goes into .venv.
PYTHON ?= python3
BIN := .venv/bin
export PYO3_PYTHON := $(abspath $(BIN)/python)
export VIRTUAL_ENV := $(abspath .venv)

.PHONY: run test lint docs bench build

run: build
	$(BIN)/python -m runner dataset=gaussian_sep order=adversarial

test: build .venv/test
	PYO3_BUILD_EXTENSION_MODULE=1 cargo test --release --lib
	$(BIN)/python -m pytest --numprocesses auto --dist worksteal

lint: build .venv/lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	cargo fmt --check
	cargo clippy --all-targets -- -D warnings

docs: build .venv/docs
	rm -rf docs/_build docs/examples docs/generated
	$(BIN)/sphinx-build --fail-on-warning --quiet docs docs/_build/html

bench: build .venv/bench
	$(BIN)/python -m benchmarks $(ONLY)

build: .venv/built

.venv/built: .venv/build Cargo.toml Cargo.lock $(shell find rust -name '*.rs')
	PIP_CONSTRAINT=$(CONSTRAINTS) $(BIN)/maturin develop --release --extras cluster
	touch $@

# One dependency group of pyproject.toml.
.venv/build .venv/test .venv/lint .venv/docs .venv/bench: pyproject.toml | $(BIN)/python
	PIP_CONSTRAINT=$(CONSTRAINTS) $(BIN)/python -m pip install --quiet --group $(@F)
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet 'pip>=25.1'
