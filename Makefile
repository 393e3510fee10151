PYTHON ?= $(shell command -v python3.11 || echo python3)
PYTEST_ARGS ?=
PROGRAMS := kubernetes-helm=4.2.0 kustomize=5.8.1 opentofu=1.11.5 kubernetes-server=1.34.3 \
	kubernetes-client=1.34.3 etcd=3.4.16 postgresql=18 crane=0.21.6 prometheus=2.34.0 python=3.11
# Most installed modules are never imported, so each is compiled on first use, and then cached.
# The locks name every package, which leaves pip nothing to resolve.
PIP := .venv/bin/python -m pip install --quiet --disable-pip-version-check --no-compile --no-deps
unexport PYTHONDONTWRITEBYTECODE
export PATH := $(CURDIR)/.venv/bin:$(CURDIR)/.tools/bin:$(PATH)

.PHONY: demo test lint bench lock

demo: .venv/.runtime
	.venv/bin/nodeopt demo

test: .venv/.dev $(if $(shell command -v micromamba),.tools/.installed)
	.venv/bin/pytest -n auto --dist worksteal $(PYTEST_ARGS)

lint: .venv/.dev
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy --num-workers auto
	.venv/bin/lint-imports

# The other benchmarks need a price list or a control plane. A miss does not stop the rest.
bench: .venv/.dev
	@missed=0; for name in review growth fit bill sources workloads plan fleet; do \
		echo "== $$name"; .venv/bin/python -m benchmarks.$$name || missed=1; \
	done; exit $$missed

# Needs uv. The runtime lock constrains the other, so both pin the same versions.
lock:
	uv pip compile -q --universal --python-version 3.11 --no-header pyproject.toml -o requirements.lock
	uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate pyproject.toml \
		--group dev -c requirements.lock -o requirements-dev.lock

.venv/.runtime: requirements.lock pyproject.toml
	$(PYTHON) -m venv --clear .venv
	$(PIP) -r requirements.lock
	$(PIP) --editable .
	touch $@

.venv/.dev: requirements-dev.lock .venv/.runtime
	$(PIP) -r requirements-dev.lock
	touch $@

.tools/.installed:
	micromamba create --quiet --yes --prefix $(CURDIR)/.tools --override-channels \
		--channel conda-forge $(PROGRAMS)
	touch $@
