PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint format bench clean
.NOTPARALLEL:
.PRECIOUS: .venv-bench/.peers

demo: .venv/.examples
	$(BIN)/python examples/digits.py

test: .venv/.dev
	$(BIN)/python -m pytest -q

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/.dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

bench: bench-training bench-control-flow bench-overheads

# For example: make bench-training ARGS="mlp-small pinn --peers jax"
bench-%: .venv-bench/.peers
	.venv-bench/bin/python -m benchmarks.$(subst -,_,$*) $(ARGS)

clean:
	rm -rf .venv .venv-bench build dist *.egg-info

.venv/.%: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q -e ".[$*]"
	touch $@

.venv-bench/.peers: pyproject.toml benchmarks/requirements.txt
	test -x .venv-bench/bin/python || $(PYTHON) -m venv .venv-bench
	.venv-bench/bin/python -m pip install -q -r benchmarks/requirements.txt -e .
	touch $@
