# The wheel's share of the build, for mk/wheel/backend.py, and its tests.

# Puts the libraries into WHEEL_LIBDIR under their sonames, since a wheel cannot hold links.
.PHONY: wheel-libraries test-wheel test-wheel-slow
wheel-libraries: $(SHARED_LIB) $(if $(WITH_MPI),$(MPI_LIB))
	install -D -s -t '$(or $(WHEEL_LIBDIR),$(error WHEEL_LIBDIR is not set))' \
		$(^:=.$(call version_part,MAJOR))

test-slow: test-wheel-slow
test-wheel test-wheel-slow: $(SHARED_LIB) $(if $(WANTS_MPI),$(MPI_LIB) $(SETUP_MPI)) setup-test \
	setup-wheel

test-wheel:
	$(PYTEST) tests/wheel -m 'not slow'

test-wheel-slow:
	$(PYTEST) tests/wheel -m slow
