# Builds libkaf.a without Python. Cross-compile with `make CC=aarch64-linux-gnu-gcc BUILD=build/aarch64`.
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

SOURCES := isa.c $(wildcard filter/*.c svm/*.c text/*.c)
SIMD := $(filter %_simd.c,$(SOURCES))
OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(filter-out $(SIMD),$(SOURCES))) \
           $(foreach isa,$(ISAS),$(patsubst %.c,$(BUILD)/%.$(isa).o,$(SIMD)))

.PHONY: library clean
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

clean:
	rm -rf $(BUILD)

-include $(OBJECTS:.o=.d)
