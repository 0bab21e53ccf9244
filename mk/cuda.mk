# The CUDA device.
LIB_OBJECTS += $(BUILD)/sched/device/cuda/absent.o
