# Every target makes the virtual environment that it needs.
PYTHON ?= python3
PIP = -m pip install --quiet --disable-pip-version-check
BIN = .venv/bin
# Generated code refuses a runtime older than its generator, so an old one sets the floors in pyproject.toml.
GENERATOR = grpcio-tools==1.66.2

.PHONY: demo quick test soak fuzz lint proto bench bench-links

demo: .venv/installed
	$(BIN)/gradmesh demo

# The short tests that start no process, and the doctests.
quick: .venv/installed-test
	$(BIN)/pytest --quick -n 2 --dist worksteal

test: .venv/installed-test
	$(BIN)/pytest -n 3 --dist loadfile

soak: .venv/installed-test
	$(BIN)/pytest -m soak

# Needs Linux on x86-64, as atheris does. ONLY names a target, such as `formulas`; each gets SECONDS of CPU time.
fuzz: .venv/installed-test .venv/installed-atheris
	$(BIN)/python -m fuzz $(ONLY) $(if $(SECONDS),--seconds $(SECONDS))

lint: .venv/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --platform win32 --cache-dir .mypy_cache/win32
	$(BIN)/mypy --platform darwin --cache-dir .mypy_cache/darwin
	$(BIN)/lint-imports

proto: .venv-proto/installed
	.venv-proto/bin/python -m grpc_tools.protoc -Iproto --python_out=proto --pyi_out=proto \
		--grpc_python_out=proto proto/gradmesh_proto/v1/*.proto

# The peers need Open MPI: on Debian, openmpi-bin and libopenmpi-dev. ONLY names a part, such as `rounds`.
bench: .venv/installed-test .venv-peers/installed
	$(BIN)/python -m benchmarks $(ONLY)

# Needs root, and on Debian iproute2 and dataset-fashion-mnist. ONLY names a contender, such as `flower`.
bench-links: .venv/installed-test .venv/installed-torch .venv-training/installed
	$(BIN)/python -m benchmarks.links $(ONLY)

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "gradmesh needs Python 3.11 or later: make PYTHON=...")'
	$(PYTHON) -m venv .venv
	$(BIN)/python $(PIP) -c constraints.txt -e .
	touch $@

.venv/installed-%: .venv/installed
	$(BIN)/python $(PIP) -c constraints.txt -e ".[$*]"
	touch $@

.venv/installed-atheris: .venv/installed
	$(BIN)/python $(PIP) 'atheris>=3.0'
	touch $@

.venv-proto/installed:
	$(PYTHON) -m venv .venv-proto
	.venv-proto/bin/python $(PIP) $(GENERATOR)
	touch $@

.venv-peers/installed: benchmarks/peers/requirements.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/python $(PIP) -r $<
	touch $@

.venv-training/installed: benchmarks/peers/requirements-training.txt
	$(PYTHON) -m venv .venv-training
	.venv-training/bin/python $(PIP) -r $<
	touch $@
