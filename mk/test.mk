# Each tests/test_*.c is a cmocka program, linked with tests/support and the static library.
TEST_PROGRAMS := $(patsubst %.c,$(BUILD)/%,$(sort $(wildcard tests/test_*.c)))
TEST_SUPPORT := $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/support/*.c))

$(BUILD)/tests/%.o: TS_CPPFLAGS += -Itests

$(BUILD)/tests/test_%: $(BUILD)/tests/test_%.o $(TEST_SUPPORT) $(STATIC_LIB)
	$(CC) $(TS_LDFLAGS) $(LDFLAGS) $^ -lcmocka $(TS_LDLIBS) -o $@
