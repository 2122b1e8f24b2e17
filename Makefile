PYTHON ?= python3
VENV ?= .venv
# More extras for the environment, such as EXTRAS=antspynet.
EXTRAS ?=
BIN := $(VENV)/bin
comma := ,
INSTALLED := $(VENV)/.installed-$(subst $(comma),-,$(EXTRAS))

.PHONY: install demo test lint

install: $(INSTALLED)

$(INSTALLED): pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable ".[test,lint$(if $(EXTRAS),$(comma)$(EXTRAS))]"
	$(BIN)/python -m compileall -q adpipe
	$(BIN)/python -c "from adpipe.connectome.models.networks import fused_attention, fused_conv"
	touch $@

demo: install
	$(BIN)/adpipe demo

test: install
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
