#include <math.h>

float bce(float x, float z) {
    return (x > 0 ? 1 - z : z) * fabsf(x) + log1pf(expf(-fabsf(x)));
}
