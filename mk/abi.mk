# The C API against its baseline. `make abi` records additions, and refuses anything else.
ABI_LIBRARIES := $(SHARED_LIB) $(if $(WANTS_MPI),$(MPI_LIB))

.PHONY: abi test-abi
test: test-abi
abi test-abi: $(ABI_LIBRARIES) setup-test
	@CC='$(CC)' $(PYTHON) scripts/check-abi $(if $(filter abi,$@),--record) $(ABI_LIBRARIES)
