// The generated text that both tensor-core kernels need.
#pragma once

#include <string>

#include "backends/cuda/compile/gemm/problem.h"
#include "backends/cuda/compile/kernel_source.h"

namespace ingot::cuda::gemm {

// The offset of entry `index` (an expression) of the tensor's first `axes` axes taken as one.
std::string flat_offset(KernelSource& source, const TensorRef& tensor, int axes,
                        std::string_view index);

// `struct Window`, as kernels/gemm/window.cuh describes it; empty for a plain matrix.
std::string window_struct(const Problem& problem);

// How many adjacent columns a thread finishes together, where it works on `columns` with three
// others.
int strip_width(const Problem& problem, int blocks, int columns, int spare_registers);
// What it needs to hold the epilogue's inputs for one such strip.
int input_registers(const Problem& problem, int strip, int blocks);

// `scalar_epilogue` for the preamble, and statements that define `epilogue` for the body.
std::string epilogue_function(const Problem& problem);
std::string epilogue_statements(KernelSource& source, const Problem& problem, int strip);

// The constants that TileWriter needs beside kBlocks and kColumns, for a thread with so many
// registers in which to load its inputs early.
std::string writer_constants(const Problem& problem, int strip, int blocks, int columns,
                             int spare_registers);

// Roughly how many instructions the epilogue takes for one element.
double epilogue_instructions(const Problem& problem);

}  // namespace ingot::cuda::gemm
