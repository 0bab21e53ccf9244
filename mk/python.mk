# The Python tests. PYTEST_ARGS passes options on, as in PYTEST_ARGS='-k onnx'.

# TS_TEST_CUDA tells the tests what the device "cuda" is: standins, real or none.
PYTEST = $(TEST_ENV) CC='$(CC)' TS_TEST_BUILD=$(abspath $(BUILD)) \
	TS_TEST_CUDA=$(if $(USE_STANDINS),standins,$(if $(WITH_CUDA),real,none)) \
	$(PYTHON) -m pytest $(PYTEST_ARGS)

# Two jobs, so that they can run side by side.
TORCH_TESTS := tests/python/torch_binding
PYTHON_RUNS := test-torch test-lowlevel

.PHONY: test-python $(PYTHON_RUNS) test-python-slow python-test-needs
python-test-needs: setup-test $(SHARED_LIB) $(CLI) $(EXAMPLES) $(if $(USE_STANDINS),standins)
$(PYTHON_RUNS) test-python-slow: python-test-needs

test-python: $(PYTHON_RUNS)

# Where PYTEST_ARGS chooses among the tests, one job may be left with none.
none_is_fine := $(if $(PYTEST_ARGS),|| test $$? = 5)

test-torch:
	$(if $(wildcard $(TORCH_TESTS)),$(PYTEST) -m 'not slow' $(TORCH_TESTS) $(none_is_fine))

test-lowlevel:
	$(PYTEST) -m 'not slow' --ignore $(TORCH_TESTS) $(none_is_fine)

test-python-slow: setup-timm setup-bench $(if $(filter 1,$(REAL_GPU)),,setup-spconv)
	$(PYTEST) -m slow
