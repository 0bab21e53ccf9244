# libFuzzer on the project's own parsers. Each tests/fuzz/NAME.c links only the sources that it
# needs, under AddressSanitizer and UndefinedBehaviorSanitizer.
#
#   make fuzz        every target for FUZZ_SECONDS, side by side with -j; fuzz-NAME runs one
#   make test-fuzz   a few seeded seconds in all
#
# A corpus grows from run to run in $(BUILD)/fuzz/NAME.corpus. An input that fails is saved as
# $(BUILD)/fuzz/NAME-crash-*, and `$(BUILD)/fuzz/NAME FILE` repeats it.
FUZZ_CC ?= clang
FUZZ_SECONDS ?= 600
FUZZ_NAMES := npy sizes devices limits
FUZZ := $(BUILD)/fuzz

fuzz_objects = $(patsubst %,$(FUZZ)/sched/%.o,$(1))
$(FUZZ)/npy: $(call fuzz_objects,core/growable core/region core/text core/view host/pages \
	$(addprefix tensor/,npy npy_draft npy_dtype npy_foreign npy_header npy_seams tensor))
$(FUZZ)/sizes: $(call fuzz_objects,core/budget cli/json cli/outcome cli/values)
$(FUZZ)/devices: $(call fuzz_objects,core/budget device/list device/sim/model)
$(FUZZ)/limits: $(call fuzz_objects,host/cgroup host/limits host/sysfile host/usage)

FUZZ_FLAGS := -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer

$(BUILD)/setup/fuzz: scripts/setup | $(SETUP_BUILD)
	@FUZZ_CC=$(call shell_quote,$(FUZZ_CC)) $(SETUP) fuzz
	@touch $@

$(FUZZ)/%.o: %.c mk/fuzz.mk | $(BUILD)/setup/fuzz
	@mkdir -p $(@D)
	$(FUZZ_CC) $(TS_CPPFLAGS) -Itests $(CPPFLAGS) -std=c11 -O1 -g -MMD -MP \
		$(FUZZ_FLAGS) -c $< -o $@

$(FUZZ_NAMES:%=$(FUZZ)/%): $(FUZZ)/%: $(FUZZ)/tests/fuzz/%.o $(FUZZ)/tests/fuzz/harness.o \
		$(call fuzz_objects,core/alloc core/status)
	$(FUZZ_CC) $(FUZZ_FLAGS) $^ -lm -o $@

# run_fuzzer CORPUS OPTIONS. The sanitizers of older clangs need addresses that are less random
# than new kernels give.
run_fuzzer = mkdir -p $(1) && TS_FUZZ_SEEDS=$(1) UBSAN_OPTIONS=print_stacktrace=1 \
	$$(setarch -R true 2>/dev/null && echo setarch -R) $< $(1) -dict=tests/fuzz/$*.dict \
	-max_len=12000 -timeout=10 -artifact_prefix=$<- $(2) >$(1).log 2>&1 \
	|| { tail -n 60 $(1).log; exit 1; }; echo "== fuzz $*: $$(tail -n 1 $(1).log)"

.PHONY: fuzz test-fuzz $(FUZZ_NAMES:%=fuzz-%) $(FUZZ_NAMES:%=test-fuzz-%)
fuzz: $(FUZZ_NAMES:%=fuzz-%)
test-fuzz: $(FUZZ_NAMES:%=test-fuzz-%)

$(FUZZ_NAMES:%=fuzz-%): fuzz-%: $(FUZZ)/%
	@$(call run_fuzzer,$<.corpus,-max_total_time=$(FUZZ_SECONDS) -use_value_profile=1)

$(FUZZ_NAMES:%=test-fuzz-%): test-fuzz-%: $(FUZZ)/%
	@rm -rf $<.quick
	@$(call run_fuzzer,$<.quick,-seed=$(or $(TS_TEST_SEED),1) -runs=5000)

-include $(shell find $(FUZZ) -name '*.d' 2>/dev/null)
