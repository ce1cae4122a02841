// Every kernel, by the name that steps give. Kernel x is made by the function make_x.
#pragma once

#include "backends/cpu/run/kernel.h"

// The kernels that take any dtype and strides.
#define INGOT_CPU_GENERAL_KERNELS(X) \
  X(map)                             \
  X(iota)                            \
  X(pad)                             \
  X(reduce)                          \
  X(arg_reduce)                      \
  X(scan)                            \
  X(sort)                            \
  X(gather)                          \
  X(scatter)                         \
  X(plain_matmul)                    \
  X(plain_conv)                      \
  X(pool)                            \
  X(suppress)                        \
  X(softmax)                         \
  X(norm)                            \
  X(recurrent)

// The kernels of the `fast` folder.
#define INGOT_CPU_FAST_KERNELS(X) \
  X(matmul) X(conv) X(winograd) X(depthwise) X(bottleneck) X(stage_image) X(attention)

// Those of the `decode` folder that take floats.
#define INGOT_CPU_DECODE_KERNELS(X) X(matmul_half) X(attention_one_query)

// The kernels for quantised models.
#define INGOT_CPU_QUANTIZED_KERNELS(X) X(integer_conv) X(matmul_quantized)

#define INGOT_CPU_KERNELS(X)     \
  INGOT_CPU_QUANTIZED_KERNELS(X) \
  INGOT_CPU_GENERAL_KERNELS(X) INGOT_CPU_FAST_KERNELS(X) INGOT_CPU_DECODE_KERNELS(X)

namespace ingot::cpu {

#define INGOT_DECLARE_FACTORY(name) Status make_##name(const KernelSetup&, Owned<Kernel>&);
INGOT_CPU_KERNELS(INGOT_DECLARE_FACTORY)
#undef INGOT_DECLARE_FACTORY

}  // namespace ingot::cpu
