/* Kernel values in float64. */
#include "simd.h"

typedef double real;
typedef vf64 vreal;
enum { LANES = LANES_64 };

#include "products.h"

svm_product_code ISA_NAME(svm_float64) = PRODUCT_CODE;
