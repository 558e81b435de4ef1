# Builds libkaf.a without Python; docs/c-library.md lists the other targets.
# Cross-compile with `make CC=aarch64-linux-gnu-gcc BUILD=build/aarch64`.
BUILD ?= build
FLAGS := -std=gnu11 -O3 -fPIC -fno-math-errno -Wall -Wextra -Wno-psabi -MMD -I. -Iinclude $(EXTRA_FLAGS)
MACHINE := $(shell $(CC) -dumpmachine)

ISAS := base
FLAGS_base := -DKAF_VECTOR_BYTES=16
ifneq ($(filter x86_64%,$(MACHINE)),)
ISAS += avx2 avx512
FLAGS_avx2 := -DKAF_VECTOR_BYTES=32 -mavx2 -mfma
FLAGS_avx512 := -DKAF_VECTOR_BYTES=64 -mfma -mavx512f -mavx512bw -mavx512dq -mavx512vl -mprefer-vector-width=512
else ifneq ($(filter arm%,$(MACHINE)),)
# GCC emits 32-bit float NEON only with unsafe maths. Never link with that flag: it would turn on
# flush-to-zero for the whole process.
FLAGS_base += -mfpu=neon -funsafe-math-optimizations -fno-associative-math -fno-reciprocal-math
endif

SOURCES := isa.c $(wildcard filter/*.c svm/*.c)
SIMD := $(filter %_simd.c,$(SOURCES))
OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(filter-out $(SIMD),$(SOURCES))) \
           $(foreach isa,$(ISAS),$(patsubst %.c,$(BUILD)/%.$(isa).o,$(SIMD)))

TESTS := $(patsubst %.c,$(BUILD)/%.o,$(filter-out tests/benchmark.c,$(wildcard tests/*.c)))
LIBRARIES := -lm -pthread

.PHONY: library benchmark check test sanitize armhf aarch64 clean
library: $(BUILD)/libkaf.a

$(BUILD)/libkaf.a: $(OBJECTS)
	rm -f $@
	$(AR) rcs $@ $^

# The filters fuse products only where they say so. A row then gives the same bits wherever it falls in a call.
$(BUILD)/filter/%: FLAGS += -ffp-contract=off

$(BUILD)/%.o: %.c Makefile
	@mkdir -p $(@D)
	$(CC) $(FLAGS) -c $< -o $@

define simd_rule
$(BUILD)/%.$(1).o: %.c Makefile
	@mkdir -p $$(@D)
	$(CC) $$(FLAGS) -DKAF_ISA=$(1) $(FLAGS_$(1)) -c $$< -o $$@
endef
$(foreach isa,$(ISAS),$(eval $(call simd_rule,$(isa))))

$(BUILD)/kaf-tests: $(TESTS) $(BUILD)/libkaf.a
	$(CC) $(LDFLAGS) $^ $(LIBRARIES) -o $@

$(BUILD)/kaf-benchmark: $(BUILD)/tests/benchmark.o $(BUILD)/tests/cores.o $(BUILD)/libkaf.a
	$(CC) $(LDFLAGS) $^ $(LIBRARIES) -o $@

benchmark: $(BUILD)/kaf-benchmark
	$<

check: test sanitize armhf aarch64

# The integer models' digests from this machine, which every other build and instruction set must match.
$(BUILD)/digests: $(BUILD)/kaf-tests
	$< > $@.new
	mv $@.new $@

# $(call matches,command): the command passes and prints the same digests.
matches = $(1) > $(BUILD)/digests.$@ && diff $(BUILD)/digests $(BUILD)/digests.$@
on_each_isa = $(foreach isa,$(ISAS:base=sse2),$(call matches,PYNQ_KAF_ISA=$(isa) $(1)) &&) true

test: $(BUILD)/digests
	$(call on_each_isa,$(BUILD)/kaf-tests)

SANITIZERS := -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all
sanitize: $(BUILD)/digests
	$(MAKE) BUILD=$(BUILD)/$@ EXTRA_FLAGS="-Og -g1 $(SANITIZERS)" LDFLAGS="$(SANITIZERS)" $(BUILD)/$@/kaf-tests
	$(call on_each_isa,$(BUILD)/$@/kaf-tests)

armhf: TOOLS := arm-linux-gnueabihf-
armhf: QEMU := qemu-arm -cpu cortex-a9
aarch64: TOOLS := aarch64-linux-gnu-
aarch64: QEMU := qemu-aarch64 -cpu cortex-a53
armhf aarch64: $(BUILD)/digests
	$(MAKE) BUILD=$(BUILD)/$@ CC=$(TOOLS)gcc AR=$(TOOLS)ar LDFLAGS=-static $(BUILD)/$@/kaf-tests
	sh tests/vectorised.sh $@ $(TOOLS)objdump $(BUILD)/$@
	$(call matches,$(QEMU) $(BUILD)/$@/kaf-tests)

clean:
	rm -rf $(BUILD)

-include $(OBJECTS:.o=.d) $(wildcard $(BUILD)/tests/*.d)
