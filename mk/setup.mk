# Set-up on demand: scripts/setup installs what the machine lacks.
#
#   $(SETUP_BUILD), $(SETUP_TEST_C)   stamps, as order-only prerequisites of compiled files
#   setup-test, setup-lint, ...       prerequisites of recipes that use $(PYTHON)

ifeq ($(origin PYTHON),undefined)
# Expanded as each recipe starts, since the set-up may only just have made .venv. $(wildcard)
# would answer from make's cache.
PYTHON = $(shell test -x .venv/bin/python && echo '$(CURDIR)/.venv/bin/python' || echo python3)
else
GIVEN_PYTHON := $(PYTHON)
endif

shell_quote = '$(subst ','\'',$(1))'
SETUP := $(foreach name,CC CXX CPPFLAGS LDFLAGS,$(name)=$(call shell_quote,$($(name)))) \
	PYTHON=$(call shell_quote,$(GIVEN_PYTHON)) scripts/setup

SETUP_BUILD := $(BUILD)/setup/build
SETUP_TEST_C := $(BUILD)/setup/test-c

$(SETUP_BUILD) $(SETUP_TEST_C): scripts/setup
	@$(SETUP) $(@F)
	@mkdir -p $(@D) && touch $@

$(SETUP_TEST_C): | $(SETUP_BUILD)

# These probe every time, because PYTHON can change between runs.
PYTHON_SETUPS := $(addprefix setup-,test mpi4py wheel timm lint coverage bench)
.PHONY: $(PYTHON_SETUPS)
$(PYTHON_SETUPS): | $(SETUP_BUILD)
	@$(SETUP) $(@:setup-%=%)

# A job that only waited for pip's lock would leave a core idle.
setup-mpi4py setup-wheel setup-timm: setup-test

# A peer may not install: spconv has wheels for few platforms. What needs one is left out without it,
# and says so.
PEER_SETUPS := $(addprefix setup-,spconv lightstream monai)
.PHONY: $(PEER_SETUPS)
$(PEER_SETUPS): setup-bench
	@$(SETUP) $(@:setup-%=%) || echo 'setup: going on without $(@:setup-%=%)' >&2
