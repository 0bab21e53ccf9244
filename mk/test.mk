# The test suite. Its C programs use cmocka, and link with tests/support and the static library.
#
#   tests/test_*.c           run once
#   tests/devices/test_*.c   run on each kind of device, which TS_TEST_DEVICE names
#   tests/slow/test_*.c      full-size checks, on each kind but the stand-ins
#
# "cuda" is the stand-ins, or with REAL_GPU=1 the machine's own GPUs.
programs_in = $(patsubst %.c,$(BUILD)/%,$(sort $(wildcard $(1)/test_*.c)))
UNIT_TESTS := $(call programs_in,tests)
DEVICE_TESTS := $(call programs_in,tests/devices)
SLOW_TESTS := $(call programs_in,tests/slow)
TEST_SUPPORT := $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/support/*.c))

USE_STANDINS := $(if $(WITH_CUDA),$(if $(filter 1,$(REAL_GPU)),,1))
TEST_DEVICES := cpu cpu-staged $(if $(WITH_CUDA),cuda)
SLOW_DEVICES := $(filter-out $(if $(USE_STANDINS),cuda),$(TEST_DEVICES))

# Tests run side by side, and more threads than cores would spend their time spinning.
TEST_ENV := OMP_WAIT_POLICY=passive $(if $(USE_STANDINS),$(STANDIN_ENV))

$(BUILD)/tests/%.o: TS_CPPFLAGS += -Itests

$(UNIT_TESTS) $(DEVICE_TESTS) $(SLOW_TESTS): %: %.o $(TEST_SUPPORT) $(STATIC_LIB)
	$(CC) $(TS_LDFLAGS) $(LDFLAGS) $(filter %.o,$^) $(STATIC_LIB) -lcmocka $(TS_LDLIBS) -o $@

# The library's calls of these go through tests/faults/system.c.
FAULTY_CALLS := mmap mremap munmap pthread_create pread pwrite fallocate sync_file_range fdatasync \
	fflush
EVERY_FAILURE := $(BUILD)/tests/devices/test_every_failure
$(EVERY_FAILURE): $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/faults/*.c))
$(EVERY_FAILURE): private TS_LDFLAGS += $(FAULTY_CALLS:%=-Wl,--wrap=%)

# The target PROGRAM.run runs one program, and PROGRAM.on-DEVICE runs it on one kind of device.
UNIT_RUNS := $(addsuffix .run,$(UNIT_TESTS) $(if $(USE_STANDINS),$(STANDIN_TESTS)))
DEVICE_RUNS := $(foreach device,$(TEST_DEVICES),$(DEVICE_TESTS:=.on-$(device)))

.PHONY: test test-c test-slow $(UNIT_RUNS) $(DEVICE_RUNS)
$(UNIT_RUNS): %.run: % $(if $(USE_STANDINS),standins)
	@echo '== $<' && $(TEST_ENV) $<

define device_runs
$(DEVICE_TESTS:=.on-$(1)) $(SLOW_TESTS:=.on-$(1)): %.on-$(1): % $(if $(USE_STANDINS),standins)
	@echo '== $$< on $(1)' && $(TEST_ENV) TS_TEST_DEVICE=$(1) $$<
endef
$(foreach device,$(TEST_DEVICES),$(eval $(call device_runs,$(device))))

test-c: $(UNIT_RUNS) $(DEVICE_RUNS)
	$(if $(WITH_CUDA),,@echo 'The CUDA tests were skipped: this build has no CUDA.')

# The longest come first. make starts whatever is ready, so it keeps to this order only if all
# become ready at once.
test: test-python test-wheel test-c test-install

.PHONY: test-programs
test-programs: python-test-needs setup-wheel $(UNIT_RUNS:.run=) $(DEVICE_TESTS)
ifneq ($(filter test,$(MAKECMDGOALS)),)
test-torch test-lowlevel test-wheel test-mpi $(UNIT_RUNS) $(DEVICE_RUNS) test-install: | test-programs
endif

# On its own, `make test` uses the cores unless -j says otherwise.
ifeq ($(MAKELEVEL) $(MAKECMDGOALS),0 test)
MAKEFLAGS += --jobs=$(shell cores=$$(nproc); echo $$((cores < 8 ? cores : 8))) --output-sync=target
endif

# The workers, wires and ranks under ThreadSanitizer. It cannot see OpenMP's own synchronisation, so
# each device has one thread; and it needs addresses that are less random than new kernels give.
THREAD_TESTS := $(addprefix $(BUILD)/tests/devices/test_,many_devices ranks rank_failures \
	rank_pairs endurance every_failure)

.PHONY: test-threads thread-runs
test-threads:
	@$(MAKE) --no-print-directory BUILD=$(BUILD)/threads SANITIZE=thread CUDA=0 thread-runs

thread-runs: $(THREAD_TESTS)
	@set -e; for program in $^; do echo "== $$program under ThreadSanitizer"; \
		OMP_THREAD_LIMIT=1 TILESPILL_THREADS=1 TS_TEST_DEVICE=cpu-staged TS_TEST_CASES=3 \
		TSAN_OPTIONS=halt_on_error=1:suppressions=tests/threads.supp \
		$$(setarch -R true 2>/dev/null && echo setarch -R) $$program; done

# `make test` tries a few of the calls that this fails.
.PHONY: test-every-failure
test-every-failure: $(EVERY_FAILURE) $(if $(USE_STANDINS),standins)
	@TS_TEST_CASES=1000000 $(MAKE) --no-print-directory $(TEST_DEVICES:%=$(EVERY_FAILURE).on-%)

# One at a time, since each takes gigabytes.
test-slow: $(SLOW_TESTS) test-python-slow test-every-failure
	@set -e; for device in $(SLOW_DEVICES); do for program in $(SLOW_TESTS); do \
		echo "== $$program on $$device"; TS_TEST_DEVICE=$$device $$program; done; done
