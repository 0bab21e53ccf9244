# The benchmark; docs/benchmarks.md gives its method and these variables.
BENCH ?= reduced
BENCH_DEVICE ?= cpu
THP_MEM_ALLOC_ENABLE ?= 1

.PHONY: bench
bench: $(SHARED_LIB) setup-bench setup-lightstream setup-monai \
		$(if $(filter cpu,$(BENCH_DEVICE)),setup-spconv)
	CC='$(CC)' THP_MEM_ALLOC_ENABLE=$(THP_MEM_ALLOC_ENABLE) \
		TILESPILL_LIBRARY=$(abspath $(SHARED_LIB)) PYTHONPATH=python $(PYTHON) -m bench \
		--size $(BENCH) --device $(BENCH_DEVICE) --output-dir $(BUILD) \
		$(if $(ROWS),--rows '$(ROWS)') $(if $(filter 1,$(RESUME)),--resume) \
		$(if $(filter 1,$(RECORD)),--record docs/benchmarks.md) $(BENCH_ARGS)

# docs/scaling.md describes this one.
.PHONY: bench-scaling
bench-scaling: $(SHARED_LIB) mpi setup-bench
	MPIRUN='$(MPIRUN)' TILESPILL_LIBRARY=$(abspath $(SHARED_LIB)) PYTHONPATH=python \
		$(PYTHON) -m bench.scaling --size $(BENCH) --output-dir $(BUILD) \
		$(if $(ROWS),--rows '$(ROWS)') $(if $(ONLY),--only $(ONLY)) \
		$(if $(filter 1,$(RECORD)),--record docs/scaling.md) $(BENCH_ARGS)
