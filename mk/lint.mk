# `make lint` checks and `make format` rewrites. clang-tidy keeps a stamp for each clean file.
C_FILES := $(sort $(shell find $(wildcard include sched examples tests bench) -type f \
	\( -name '*.[ch]' -o -name '*.cc' -o -name '*.[ch]pp' -o -name '*.cu' -o -name '*.cuh' \
	-o -name '*.inc' \)))
C_HEADERS := $(filter %.h %.hpp %.cuh %.inc,$(C_FILES))

NEEDS_CUDA = $(CUDA_SOURCES) tests/standins/% tests/cuda/%
TIDY_FILES := $(filter-out $(if $(WITH_CUDA),$(STANDIN_LEFT_OUT),$(NEEDS_CUDA)) \
	$(if $(WANTS_MPI),,$(NEEDS_MPI)), \
	$(filter %.c %.cc %.cpp,$(C_FILES)))
TIDY_STAMPS := $(TIDY_FILES:%=$(BUILD)/tidy/%.ok)
TIDY_FLAGS = $(if $(filter %.c,$<),-std=c11,-std=c++17) -fopenmp $(TS_CPPFLAGS) -Itests \
	$(CUDA_CPPFLAGS) $(if $(filter $(NEEDS_MPI),$<),$(MPI_CPPFLAGS)) $(CPPFLAGS)

.PHONY: lint lint-format lint-includes lint-python lint-tidy tidy-stamps format
lint: lint-format lint-includes lint-python lint-tidy

lint-format: setup-lint
	@clang-format --dry-run --Werror $(C_FILES)

lint-includes: setup-lint
	$(PYTHON) scripts/check-includes

lint-python: setup-lint
	$(PYTHON) -m ruff check
	$(PYTHON) -m ruff format --check
	$(PYTHON) -m mypy

# A second make, so that it uses every core even without -j and reports on every file.
lint-tidy: setup-lint $(SETUP_TEST_C) $(SETUP_MPI)
	@$(MAKE) --no-print-directory --keep-going --output-sync \
		$(if $(filter -j%,$(MAKEFLAGS)),,-j$$(nproc)) tidy-stamps

tidy-stamps: $(TIDY_STAMPS)

$(BUILD)/tidy/tests/standins/dnn/real.c.ok: TIDY_FLAGS += -DSTANDIN_CUDNN_FOLDER='""'

$(BUILD)/tidy/%.ok: % $(C_HEADERS) .clang-tidy mk/lint.mk
	@echo clang-tidy $<
	@mkdir -p $(@D)
	@clang-tidy --quiet $< -- $(TIDY_FLAGS) >$@.log 2>&1 || { cat $@.log; exit 1; }
	@mv $@.log $@

format: setup-lint
	@clang-format -i $(C_FILES)
	$(PYTHON) -m ruff check --quiet --select I --fix
	$(PYTHON) -m ruff format
