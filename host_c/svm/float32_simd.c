/* Kernel values in float32. */
#include "simd.h"

typedef float real;
typedef vf32 vreal;
enum { LANES = LANES_32 };

#include "products.h"

svm_product_code ISA_NAME(svm_float32) = PRODUCT_CODE;
