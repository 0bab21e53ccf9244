# The CUDA device, built where nvcc and cuDNN 9's headers are found. CUDA=0 leaves it out, and
# CUDA=1 insists on it. docs/cuda.md lists the other variables.
#
# Sets WITH_CUDA to 1 or nothing and, with CUDA, CUDA_HOME, NVCC, CUDA_CPPFLAGS and KERNEL_SOURCES.
WITH_CUDA :=

# $(call stamp,FILE,TEXT) is the rule for a file that is rewritten only when the text changes.
define stamp
ifneq ($(strip $(2)),$(shell cat $(1) 2>/dev/null))
.PHONY: $(1)
endif
$(1):
	@mkdir -p $$(@D) && echo '$(strip $(2))' >$$@
endef

ifneq ($(CUDA),0)
ifeq ($(CUDA_HOME),)
CUDA_HOME := $(patsubst %/bin/nvcc,%,$(realpath \
	$(firstword $(shell command -v nvcc) /usr/local/cuda/bin/nvcc)))
endif
NVCC ?= $(if $(CUDA_HOME),$(wildcard $(CUDA_HOME)/bin/nvcc))

# Naming /usr/include as a system directory would break the C++ library's own includes.
cuda_includes := $(filter-out /usr/include,$(wildcard $(if $(CUDNN_HOME),$(CUDNN_HOME)/include) \
	$(CUDA_HOME)/include $(CUDA_HOME)/targets/*/include))
cuda_flags := $(addprefix -isystem ,$(cuda_includes))
# cudnn_graph.h came with cuDNN 9. The compiler also looks where distributions put it.
WITH_CUDA := $(if $(NVCC),$(shell $(CC) $(cuda_flags) $(CPPFLAGS) -include cuda.h \
	-include cudnn_graph.h -E -x c /dev/null >/dev/null 2>&1 && echo 1))
endif

ifeq ($(WITH_CUDA),1)
CUDA_CPPFLAGS := $(cuda_flags)
TS_CPPFLAGS += -DTS_WITH_CUDA

# No sanitizer reaches the kernels, so its build can take them from another's folder.
KERNEL_BUILD ?= $(BUILD)
KERNEL_STAMP := $(KERNEL_BUILD)/kernels.choice

# The stand-ins read sm_90 alone, which compiles several times faster than all. So tests on them ask
# for no more than that, and keep a choice that includes it.
ifeq ($(CUDA_ARCHS)$(filter 1,$(REAL_GPU))$(filter-out test test-%,$(or $(MAKECMDGOALS),all)),)
earlier_archs := $(shell sed 's/.*://' $(KERNEL_STAMP) 2>/dev/null)
export CUDA_ARCHS := $(if $(filter 90,$(earlier_archs)),$(strip $(earlier_archs)),90)
endif

# Machine code runs on later GPUs of the same major version, so the first of each will do. PTX for
# the oldest covers every other GPU, at the cost of a compilation by the driver.
ifeq ($(CUDA_ARCHS),)
CUDA_ARCHS := $(shell $(NVCC) --list-gpu-code | sed -n 's/^sm_\([0-9]*\)$$/\1/p' | sort -n | \
	awk '!seen[int($$1 / 10)]++')
endif
# All are assembled from that one PTX: the kernels wait on memory, and gain nothing from later ones.
ptx_arch := compute_$(firstword $(CUDA_ARCHS))
TS_NVCCFLAGS := -std=c++17 -Iinclude -Isched -Wno-deprecated-gpu-targets \
	-Xcompiler -Wall,-Wextra $(if $(WERROR),-Xcompiler -Werror -Werror all-warnings) \
	-arch $(ptx_arch) $(addprefix -code ,$(ptx_arch) $(CUDA_ARCHS:%=sm_%))

KERNEL_SOURCES := $(sort $(wildcard sched/device/cuda/*.cu sched/ops/*/cuda*.cu))
CUDA_OBJECTS := $(CUDA_SOURCES:%.c=$(BUILD)/%.o)
FATBINS := $(KERNEL_SOURCES:%.cu=$(KERNEL_BUILD)/%.fatbin)
LIB_OBJECTS += $(CUDA_OBJECTS) $(KERNEL_SOURCES:%.cu=$(BUILD)/%.fatbin.o)

$(CUDA_OBJECTS): TS_CPPFLAGS += $(CUDA_CPPFLAGS)

# The assembler's report on each kernel goes to a file beside the result.
$(KERNEL_BUILD)/%.fatbin: %.cu mk/cuda.mk $(KERNEL_STAMP) | $(SETUP_BUILD)
	@mkdir -p $(@D)
	$(NVCC) $(TS_NVCCFLAGS) $(NVCCFLAGS) -MMD -MP -MT $@ -MF $@.d -fatbin $< -o $@ \
		-Xptxas -v 2>$@.report; status=$$?; \
		grep -Ev '^ptxas info|bytes stack frame' $@.report >&2; exit $$status

# Two kernels spill a few registers from sm_100 on; more would cost the earlier GPUs occupancy.
.PHONY: lint-spills
lint: lint-spills
lint-spills: $(FATBINS)
	@awk -F"'" '/Compiling entry/ { kernel = $$2; sm = substr($$4, 4) + 0 } \
		/ [1-9][0-9]* bytes spill stores/ && sm < 100 { print kernel, "spills on sm_" sm; bad = 1 } \
		END { exit bad }' $(FATBINS:=.report)

# sched/ops/dropout/cuda.cu becomes the array ts_fatbin_ops_dropout_cuda.
$(BUILD)/sched/%.fatbin.o: $(KERNEL_BUILD)/sched/%.fatbin mk/embed.c
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -fno-lto -DNAME='"ts_fatbin_$(subst /,_,$*)"' -DFILE='"$<"' -c mk/embed.c -o $@

$(eval $(call stamp,$(KERNEL_STAMP),$(NVCC): $(CUDA_ARCHS)))
-include $(wildcard $(FATBINS:=.d))
else ifeq ($(CUDA),1)
$(error CUDA=1, but nvcc or cuDNN 9's headers were not found; set CUDA_HOME or CUDNN_HOME)
else
LIB_OBJECTS += $(BUILD)/sched/device/cuda/absent.o
endif

# Any file may test TS_WITH_CUDA, so all depend on a stamp that is rewritten when the choice changes.
CUDA_STAMP := $(BUILD)/cuda.choice
$(eval $(call stamp,$(CUDA_STAMP),$(if $(WITH_CUDA),$(NVCC) $(CUDA_CPPFLAGS),none)))

$(LIB_OBJECTS) $(CLI_OBJECTS): $(CUDA_STAMP)
$(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/*.c tests/*/*.c)): $(CUDA_STAMP)
