#include "backends/cpu/run/simd/math.h"
