# With uv on the PATH, installing is quicker. `make UV=` uses pip all the same.
UV ?= $(shell command -v uv)
BIN := .venv/bin
PYTEST = $(BIN)/python -m pytest -n auto --dist loadfile
DATABASE_TESTS := tests/sessions tests/mcpapi tests/jobs/test_checks.py tests/policies/test_audit.py tests/go/test_manual.py \
	tests/site/test_admin.py tests/site/test_admin_forms.py tests/site/test_cleanup.py tests/site/test_commands.py tests/site/test_upgrades.py \
	tests/site/test_admin_identity.py tests/site/test_admin_text.py tests/jobs/test_exec.py tests/test_bad_input.py tests/drafts/test_lifecycle.py \
	tests/drafts/test_landing.py tests/drafts/test_working.py tests/drafts/test_at_once.py

.PHONY: run test test-slow test-postgres lint bench soak screenshots

run: .venv/.installed
	@$(BIN)/repomcp up $(if $(REPO),"$(REPO)") $(ARGS)

test: .venv/.installed-dev
	$(PYTEST) -m "not slow" $(ARGS)

test-slow: .venv/.installed-dev
	$(PYTEST) -m slow $(ARGS)

test-postgres: .venv/.installed-dev
	REPOMCP_TEST_DATABASE=postgresql $(PYTEST) -m "database or not slow" -k "not redis" $(DATABASE_TESTS) $(ARGS)

soak: .venv/.installed-dev
	$(BIN)/python -m tests.soak $(ARGS)

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/djlint templates --check
	$(BIN)/djlint templates --lint
	@# djLint wraps what it can, but does not report a long line that it can't wrap.
	! grep -rnE --include='*.html' '.{121}' templates
	$(BIN)/python -m tests.style

bench: .venv/.installed-dev
	$(BIN)/python -m tests.benchmarks $(ARGS)

screenshots: .venv/.installed-dev
	$(BIN)/python -m tests.screenshots $(ARGS)

ifneq ($(UV),)
INSTALL = "$(UV)" pip install --quiet --compile-bytecode --python $(BIN)/python

# Unless PYTHON names one, uv picks a Python that pyproject.toml allows.
.venv/pyvenv.cfg:
	"$(UV)" venv --quiet --seed $(if $(PYTHON),--python "$(PYTHON)") .venv || { rm -rf .venv; exit 1; }
else
PYTHON ?= python3
INSTALL = $(BIN)/python -m pip install --quiet --disable-pip-version-check --prefer-binary

.venv/pyvenv.cfg:
	@$(PYTHON) -c 'import sys; sys.exit(0 if (3, 11) <= sys.version_info < (3, 15) else "repomcp needs Python 3.11 to 3.14. Install uv, or name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv || { rm -rf .venv; exit 1; }
endif

.venv/.installed: pyproject.toml | .venv/pyvenv.cfg
	@echo "Installing into .venv, which can take a minute or two."
	@$(INSTALL) --editable .
	@touch $@

.venv/.installed-dev: pyproject.toml | .venv/pyvenv.cfg
	$(INSTALL) --editable '.[dev]'
	@touch $@ .venv/.installed
