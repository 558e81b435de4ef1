/* Kernel adaptive filters and SVMs in C: the floating-point baselines and the cores' integer arithmetic.
   Programs include this header alone. cffi reads it too, so constants are enums and not macros. */
#ifndef KAF_H
#define KAF_H

#include <stddef.h>
#include <stdint.h>

/* The instruction set in use: the best that this CPU has, or the one named by $PYNQ_KAF_ISA if it has that. */
const char *kaf_isa_name(void);

#include "kaf_filter.h"
#include "kaf_svm.h"
#include "kaf_svm_core.h"

#endif
