#define EVICT 1
#include "decode/streamed_layer.cuh"
