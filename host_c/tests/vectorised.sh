#!/bin/sh
# Usage: vectorised.sh armhf|aarch64 OBJDUMP BUILD
# Fails unless most multiplications in the hot loops' objects are NEON ones. GCC turns vector code that it
# cannot keep into scalar code without a word. The Cortex-A9 has no NEON for float64.
set -eu
objdump=$2 build=$3

expect() {
    code=$("$objdump" -d "$build/$1_simd.base.o")
    vector=$(echo "$code" | grep -cE "$2" || true)
    scalar=$(echo "$code" | grep -cE "$3" || true)
    echo "$1: $vector vector and $scalar scalar multiplications"
    [ "$vector" -gt "$scalar" ]
}

if [ "$1" = armhf ]; then
    expect filter/float32 'v(mul|ml[as])\.f32\s+q' 'v(mul|ml[as])\.f32\s+s'
    expect filter/integer 'v(mul|mla|mull|mlal)\.[fis]32\s+q' 'v(mul|ml[as])\.f32\s+s|\ssm(ull|lal)\s'
else
    for object in filter/float32 filter/float64 svm/float32 svm/float64; do
        expect $object 'f(mul|ml[as])\s+v[0-9]+\.(4s|2d)' 'f(mul|madd|msub)\s+[sd][0-9]'
    done
    expect filter/integer '(mul|mla|mull2?|mlal2?)\s+v[0-9]+\.(4s|2d)' 'f(mul|madd)\s+s[0-9]'
fi
