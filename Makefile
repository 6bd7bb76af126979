PYTHON ?= python3
BIN := .venv/bin
# Optional parts to install, as in: make install EXTRAS=pybullet,scan
EXTRAS ?=
comma := ,
# Wheels of ROS 2, on x86-64 Linux, unless your own ROS 2 is sourced. Without them: make ROS=
ROS ?= $(if $(ROS_DISTRO),,$(if $(findstring Linux x86_64,$(shell uname -sm)),ros))
WANTED := dev,arm,crazyflie,vlm$(if $(ROS),$(comma)ros)$(if $(EXTRAS),$(comma)$(EXTRAS))
INSTALLED := .venv/.installed-$(subst $(comma),-,$(WANTED))
DEMO := runs/demo-$(shell date +%Y%m%d-%H%M%S)

.PHONY: install demo test check

install: $(INSTALLED)

$(INSTALLED): pyproject.toml setup.py constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Realward needs Python 3.11 or later. Try: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt setuptools --editable '.[$(WANTED)]'
	touch $@

demo: install
	$(BIN)/realward train experiment=quadrotor out=$(DEMO)/train
	$(BIN)/realward export policy=$(DEMO)/train out=$(DEMO)/bundle
	$(BIN)/realward rehearse policy=$(DEMO)/bundle out=$(DEMO)/rehearsal

test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile -m 'not alone'
	$(BIN)/pytest -m alone

check: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
