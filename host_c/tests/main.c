/* Stops at the first failure. Standard output gets only the integer models' digests. */
#include "check.h"

int main(void) {
    test_known_answers();
    test_schedules();
    test_svm();
    fprintf(stderr, "passed with %s\n", kaf_isa_name());
    return 0;
}
