# `make gpu-check`: the suite on a real GPU, and then the benchmark. Under -j the tests share the GPU
# and need 32 GiB of host memory; the benchmark has the machine to itself.
COMPUTE_SANITIZER ?= $(firstword $(wildcard $(CUDA_HOME)/bin/compute-sanitizer) compute-sanitizer)
WITHOUT_STANDINS := env -u TILESPILL_CUDA_DRIVER -u TILESPILL_CUDNN -u TILESPILL_NCCL

.PHONY: gpu-check gpu-tests gpu-python-slow
gpu-check: $(CLI)
	@$(WITHOUT_STANDINS) $(CLI) devices --devices cuda || \
		{ echo 'gpu-check needs a real GPU, its driver and cuDNN 9.' >&2; exit 1; }
	@$(COMPUTE_SANITIZER) --version || \
		{ echo 'gpu-check needs compute-sanitizer; set COMPUTE_SANITIZER.' >&2; exit 1; }
	$(WITHOUT_STANDINS) $(MAKE) REAL_GPU=1 gpu-tests
	$(WITHOUT_STANDINS) $(MAKE) REAL_GPU=1 bench BENCH=full BENCH_DEVICE=cuda

# Tests that fail calls on purpose, or measure the process, cannot run under the sanitizer.
unsanitized := $(addprefix $(BUILD)/tests/devices/test_,arguments cuda_failures endurance \
	every_failure failures framework memory nccl spilling tape waits wire)
SANITIZED_ON_GPU := $(filter-out $(unsanitized),$(DEVICE_TESTS))
SANITIZER_TOOLS := memcheck racecheck synccheck

# The target PROGRAM.TOOL runs one program under one tool. Only memcheck follows cuDNN's kernels.
define sanitizer_runs
$(SANITIZED_ON_GPU:=.$(1)): %.$(1): %
	@echo '== $$< under $(1)' && $(TEST_ENV) TS_TEST_DEVICE=cuda TS_TEST_CASES=4 \
		$(COMPUTE_SANITIZER) --tool $(1) $(if $(filter memcheck,$(1)),,--kernel-name kns=ts_) \
		--error-exitcode 1 --report-api-errors no $$<
endef
$(foreach tool,$(SANITIZER_TOOLS),$(eval $(call sanitizer_runs,$(tool))))

# The longest come first. test-wheel is left out: it uses no GPU, and its tools need a download.
gpu-tests: $(SLOW_TESTS:=.on-cuda) gpu-python-slow test-python test-c test-install \
	$(foreach tool,$(SANITIZER_TOOLS),$(SANITIZED_ON_GPU:=.$(tool)))

gpu-python-slow: python-test-needs setup-timm setup-bench
	$(PYTEST) -m slow -k cuda
