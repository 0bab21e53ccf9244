# libtilespill-mpi, its example and its tests. `make` builds it where Open MPI is found, and the
# tests have scripts/setup install that. MPI=0 leaves it out, and MPICC names the wrapper that is
# asked for the flags.
#
# Sets WITH_MPI to 1 or nothing.
MPICC ?= mpicc
MPIRUN ?= mpirun
WANTS_MPI := $(filter-out 0,$(or $(MPI),1))
WITH_MPI := $(if $(WANTS_MPI),$(shell $(MPICC) --showme:incdirs >/dev/null 2>&1 && echo 1))

# Expanded as each recipe starts, since the set-up may only just have installed the wrapper.
MPI_CPPFLAGS = $(if $(WANTS_MPI),$(addprefix -isystem ,$(shell $(MPICC) --showme:incdirs)))
MPI_LDLIBS = $(shell $(MPICC) --showme:link)

MPI_SONAME := libtilespill-mpi.so.$(call version_part,MAJOR)
MPI_LIB := $(BUILD)/libtilespill-mpi.so
MPI_OBJECTS := $(MPI_SOURCES:%.c=$(BUILD)/%.o)
MPI_EXAMPLES := $(patsubst %.c,$(BUILD)/%,$(wildcard examples/mpi/*.c))
MPI_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/mpi/*.c))
MPI_SUPPORT := $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/mpi/support/*.c))
MPI_FAILURES := $(BUILD)/tests/mpi/failures
NEEDS_MPI := $(MPI_SOURCES) examples/mpi/% tests/mpi/% tests/install/consumer_mpi.c

SETUP_MPI := $(if $(WANTS_MPI),$(BUILD)/setup/mpi)
$(BUILD)/setup/mpi: scripts/setup | $(SETUP_BUILD)
	@MPICC='$(MPICC)' MPIRUN='$(MPIRUN)' $(SETUP) mpi
	@touch $@

MPI_USERS := $(MPI_OBJECTS) $(MPI_EXAMPLES:=.o) $(MPI_TESTS:=.o) $(MPI_SUPPORT)
$(MPI_USERS): TS_CPPFLAGS += $(MPI_CPPFLAGS)
$(MPI_USERS): | $(if $(WITH_MPI),,$(SETUP_MPI))

$(MPI_LIB).$(VERSION): $(MPI_OBJECTS) mk/install/exports.map
	$(CC) -shared -Wl,-soname,$(MPI_SONAME) -Wl,--version-script=mk/install/exports.map \
		$(SANITIZER_FLAGS) $(LDFLAGS) $(MPI_OBJECTS) $(MPI_LDLIBS) -o $@

$(MPI_LIB): $(MPI_LIB).$(VERSION)
	ln -sf $(<F) $(BUILD)/$(MPI_SONAME)
	ln -sf $(MPI_SONAME) $@

$(MPI_EXAMPLES): %: %.o $(MPI_OBJECTS) $(STATIC_LIB)
	$(CC) $(TS_LDFLAGS) $(LDFLAGS) $^ $(MPI_LDLIBS) $(TS_LDLIBS) -o $@

$(filter-out $(MPI_FAILURES),$(MPI_TESTS)): %: %.o $(BUILD)/tests/support/team_cases.o \
		$(MPI_OBJECTS) $(STATIC_LIB)
	$(CC) $(TS_LDFLAGS) $(LDFLAGS) $^ $(MPI_LDLIBS) $(TS_LDLIBS) -o $@

$(MPI_FAILURES): %: %.o $(MPI_SUPPORT) $(TEST_SUPPORT) $(MPI_OBJECTS) $(STATIC_LIB)
	$(CC) $(TS_LDFLAGS) $(LDFLAGS) $^ -lcmocka $(MPI_LDLIBS) $(TS_LDLIBS) -o $@ \
		-Wl,--wrap=clock_gettime,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=free

.PHONY: mpi test-mpi test-mpi-slow
all: mpi
mpi: $(if $(WITH_MPI),$(MPI_LIB) $(MPI_EXAMPLES))
	$(if $(WITH_MPI),,@echo 'libtilespill-mpi was skipped: $(if $(WANTS_MPI),Open MPI was not \
		found; scripts/setup mpi installs it,MPI is 0).')

test-c: test-mpi
test-slow: test-mpi-slow

ifeq ($(WANTS_MPI),)
test-mpi test-mpi-slow:
	@echo 'The MPI tests were skipped: MPI is 0.'
else
TEST_ENV += TS_TEST_MPIRUN='$(MPIRUN)'
python-test-needs test-install: $(MPI_LIB) $(SETUP_MPI)
python-test-needs: $(MPI_EXAMPLES) setup-mpi4py
test-programs: $(BUILD)/tests/mpi/ranks $(MPI_FAILURES)

test-mpi: $(BUILD)/tests/mpi/ranks $(MPI_FAILURES) $(SETUP_MPI)
	@set -e; for count in 1 2 3 4; do echo "== $< on $$count"; \
		$(TEST_ENV) tests/mpi/run -n $$count $<; done
	@for case in single world lost; do $(TEST_ENV) tests/mpi/run -n 2 $< $$case || exit; done
	@echo '== $(MPI_FAILURES)' && $(TEST_ENV) tests/mpi/run -n 2 $(MPI_FAILURES)

test-mpi-slow: $(MPI_TESTS) $(MPI_LIB) $(CLI) $(SETUP_MPI) setup-test
	$(TEST_ENV) tests/mpi/run -n 2 $(BUILD)/tests/mpi/ranks huge
	$(TEST_ENV) tests/mpi/run -n 1 $(BUILD)/tests/mpi/ranks full
	$(TEST_ENV) TS_TEST_MPI_LIMIT_S=1800 tests/mpi/run -n 2 $(MPI_FAILURES) every
	$(PYTHON) scripts/two-hosts --build $(BUILD) --mpirun '$(MPIRUN)'
endif
