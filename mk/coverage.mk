# `make coverage`: the share of the C lines in sched/ that the C suite and the command's tests run.
LEAST_COVERAGE := 90
COVERAGE_BUILD := $(BUILD)/coverage

ifeq ($(COVERAGE),1)
$(LIB_OBJECTS) $(CLI_OBJECTS) $(MPI_OBJECTS): TS_CFLAGS += --coverage
endif

# One test limits the size of the command's files, which kills it as it writes its counts.
# Threads that share a counter can lose counts, and gcov then works out negative ones for others.
.PHONY: coverage
coverage: setup-coverage
	@rm -f $$(find $(COVERAGE_BUILD) -name '*.gcda' 2>/dev/null)
	@$(MAKE) --no-print-directory BUILD=$(COVERAGE_BUILD) KERNEL_BUILD=$(BUILD) COVERAGE=1 \
		LDFLAGS='$(LDFLAGS) --coverage' PYTEST_ARGS='-k "not older_picture"' test-c test-lowlevel
	$(PYTHON) -m gcovr --filter 'sched/.*\.(c|h|inc)$$' --gcov-suspicious-hits-threshold 0 \
		--gcov-ignore-parse-errors negative_hits.warn \
		--merge-mode-functions merge-use-line-min --txt $(COVERAGE_BUILD)/lines.txt \
		--html-details $(COVERAGE_BUILD)/lines.html --print-summary \
		--fail-under-line $(LEAST_COVERAGE) $(COVERAGE_BUILD)/sched
