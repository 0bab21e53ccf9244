# `make demo`, `make test` and `make install` are the way in; README.md lists the rest.
# CFLAGS belongs to the user. WERROR=1 and SANITIZE=address,undefined belong to CI; give each
# sanitizer its own BUILD.
BUILD ?= build
CFLAGS ?= -O2 -g
.DELETE_ON_ERROR:
.SECONDARY:
.DEFAULT_GOAL := all

version_part = $(shell sed -n 's/.*define TS_VERSION_$(1) //p' include/tilespill/status.h)
VERSION := $(call version_part,MAJOR).$(call version_part,MINOR).$(call version_part,PATCH)
SONAME := libtilespill.so.$(call version_part,MAJOR)

WARNINGS := -Wall -Wextra $(if $(WERROR),-Werror)
SANITIZER_FLAGS := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all \
	-fno-omit-frame-pointer)
TS_CPPFLAGS := -D_GNU_SOURCE -Iinclude -Isched
TS_CFLAGS := -std=c11 $(WARNINGS) -Wshadow -Wstrict-prototypes -Wmissing-prototypes -fPIC \
	-fvisibility=hidden -fopenmp -pthread -MMD -MP $(SANITIZER_FLAGS)
TS_LDFLAGS := -fopenmp -pthread $(SANITIZER_FLAGS)
TS_LDLIBS := -ldnnl -lhwloc -ldl -lm

# Files that need the CUDA toolkit are those in sched/device/cuda and those named cuda*.
ALL_SOURCES := $(sort $(wildcard sched/*/*.c sched/*/*/*.c))
CLI_SOURCES := $(filter sched/cli/%,$(ALL_SOURCES))
MPI_SOURCES := $(filter sched/mpi/%,$(ALL_SOURCES))
CUDA_SOURCES := $(filter-out %/absent.c,$(wildcard sched/device/cuda/*.c sched/comm/cuda*.c \
	sched/ops/*/cuda*.c))
LIB_SOURCES := $(filter-out $(CLI_SOURCES) $(MPI_SOURCES) $(CUDA_SOURCES) %/cuda/absent.c, \
	$(ALL_SOURCES))
LIB_OBJECTS := $(LIB_SOURCES:%.c=$(BUILD)/%.o)
CLI_OBJECTS := $(CLI_SOURCES:%.c=$(BUILD)/%.o)
EXAMPLES := $(patsubst %.c,$(BUILD)/%,$(wildcard examples/*.c))

STATIC_LIB := $(BUILD)/libtilespill.a
SHARED_LIB := $(BUILD)/libtilespill.so
CLI := $(BUILD)/tilespill

include mk/setup.mk
include mk/cuda.mk

.PHONY: all clean demo
all: $(STATIC_LIB) $(SHARED_LIB) $(CLI) $(EXAMPLES)

$(BUILD)/%.o: %.c Makefile | $(SETUP_BUILD)
	@mkdir -p $(@D)
	$(CC) $(TS_CPPFLAGS) $(CPPFLAGS) $(TS_CFLAGS) $(CFLAGS) -c $< -o $@

$(STATIC_LIB): $(LIB_OBJECTS)
	@rm -f $@
	$(AR) qcs $@ $^

$(SHARED_LIB).$(VERSION): $(LIB_OBJECTS) mk/install/exports.map
	$(CC) -shared -Wl,-soname,$(SONAME) -Wl,--version-script=mk/install/exports.map \
		$(TS_LDFLAGS) $(LDFLAGS) $(LIB_OBJECTS) $(TS_LDLIBS) -o $@

$(SHARED_LIB): $(SHARED_LIB).$(VERSION)
	ln -sf $(<F) $(BUILD)/$(SONAME)
	ln -sf $(SONAME) $@

$(CLI): $(CLI_OBJECTS) $(STATIC_LIB)
	$(CC) $(TS_LDFLAGS) $(LDFLAGS) $^ $(TS_LDLIBS) -o $@

$(BUILD)/examples/%: $(BUILD)/examples/%.o $(STATIC_LIB)
	$(CC) $(TS_LDFLAGS) $(LDFLAGS) $^ $(TS_LDLIBS) -o $@

demo: $(BUILD)/examples/demo
	@$<

clean:
	rm -rf $(BUILD)

include mk/standins.mk
include mk/test.mk
include mk/python.mk
include mk/mpi.mk
include mk/install.mk
include mk/wheel.mk
include mk/abi.mk
include mk/coverage.mk
include mk/lint.mk
include mk/bench.mk
include mk/failures.mk
include mk/fuzz.mk
include mk/gpu.mk

# Objects with rules of their own wait for the set-up too.
$(LIB_OBJECTS): | $(SETUP_BUILD)
$(patsubst %,$(BUILD)/%.o,$(basename $(filter tests/%,$(C_FILES)))): | $(SETUP_TEST_C)

-include $(shell find $(BUILD)/sched $(BUILD)/tests $(BUILD)/examples -name '*.d' 2>/dev/null)
