# `make failures`: the programs of examples/failures at full size, one at a time, since each measures
# gigabytes. FAILURES chooses among them, as in FAILURES=indice_pairs FAILURES_ARGS='--data scan.npy'.
FAILURES ?= $(basename $(notdir $(sort $(wildcard examples/failures/*.py))))

.PHONY: failures
failures: $(SHARED_LIB) setup-test
	@set -e; for name in $(FAILURES); do echo "== examples/failures/$$name.py"; \
		TILESPILL_LIBRARY=$(abspath $(SHARED_LIB)) PYTHONPATH=python:. \
		$(PYTHON) examples/failures/$$name.py --size full $(FAILURES_ARGS); done
