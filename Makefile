PYTHON ?= python3
CUDA ?= cuda13
MINUTES ?= 30
BIN := .venv/bin

.PHONY: demo notebooks test test-gpu test-models fuzz docs lint format bench bench-gpu clean
.NOTPARALLEL:
.PRECIOUS: .venv-bench/.peers

demo: .venv/.demo
	$(BIN)/python examples/digits.py

# For example: make notebooks ARGS=--offline, or ARGS="--refresh 3" to rewrite the third one's outputs.
notebooks: .venv/.examples
	$(BIN)/python -m tests.notebooks $(ARGS)

# ARGS=--exhaustive runs every test of every op on the stand-in for a GPU, as on a real one.
test: .venv/.dev
	$(BIN)/python -m pytest -q -n auto $(ARGS)

# For example: make fuzz MINUTES=5 ARGS=graphs
fuzz: .venv/.dev
	$(BIN)/python -m tests.fuzz --minutes $(MINUTES) $(ARGS)

# Pretrained models against their own frameworks. For example: make test-models ARGS="-k MiniLM"
test-models: .venv-models/.ready
	.venv-models/bin/python -m pytest -q tests/models $(ARGS)

# With the test and cuda extras' packages at hand, `python -m pytest --gpu` does the same.
test-gpu: .venv-gpu/.ready
	.venv-gpu/bin/python -m pytest -q -n auto --maxprocesses 8 --gpu

bench-gpu: .venv-gpu/.ready
	.venv-gpu/bin/python -m pip install -q torch "jax[$(CUDA)]"
	.venv-gpu/bin/python -m benchmarks.gpu $(ARGS)

docs: .venv/.dev
	$(BIN)/python -m tests.ops.catalogue
	$(BIN)/python -m tests.importers.op_names

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/.dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

bench: bench-training bench-models bench-keras-models bench-distributed
bench: bench-control-flow bench-overheads bench-scaling bench-ops
bench: bench-startup bench-matmul bench-crowding

# For example: make bench-training ARGS="mlp-small pinn --peers jax"
bench-%: .venv-bench/.peers
	.venv-bench/bin/python -m benchmarks.$(subst -,_,$*) $(ARGS)

clean:
	rm -rf .venv .venv-bench .venv-gpu .venv-models build dist *.egg-info

.venv/.%: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q -e ".[$*]"
	touch $@

.venv-gpu/.ready: pyproject.toml
	test -x .venv-gpu/bin/python || $(PYTHON) -m venv .venv-gpu
	.venv-gpu/bin/python -m pip install -q -e ".[test,$(CUDA)]" nvidia-cudnn-$(subst cuda,cu,$(CUDA))
	touch $@

.venv-models/.ready: pyproject.toml tests/models/requirements.txt
	test -x .venv-models/bin/python || $(PYTHON) -m venv .venv-models
	.venv-models/bin/python -m pip install -q -r tests/models/requirements.txt -e ".[test]"
	touch $@

.venv-bench/.peers: pyproject.toml benchmarks/requirements.txt
	test -x .venv-bench/bin/python || $(PYTHON) -m venv .venv-bench
	.venv-bench/bin/python -m pip install -q -r benchmarks/requirements.txt -e .
	touch $@
