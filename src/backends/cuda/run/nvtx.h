// Ranges that NVIDIA's profilers show. They cost a test of a pointer when none is attached.
#pragma once

namespace ingot::cuda {

// These nest, within a thread.
void begin_range(const char* name);
void end_range();

}  // namespace ingot::cuda
