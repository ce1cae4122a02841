// Checks what a checksum cannot: that a file, whoever wrote it, is safe to interpret.
#pragma once

#include <span>

#include "base/scalar.h"
#include "base/status.h"
#include "format/container.h"

namespace ingot::format {

// That the bytes are a FlatBuffer of metadata.fbs, and that every index, rank, dtype, scalar
// program and jump in it is sound. What depends on sizes is checked when they are known.
Status verify_metadata(Bytes metadata);

// Whether each instruction takes earlier ones, of dtypes that its function accepts.
bool is_well_typed(std::span<const ScalarInstr> program);

}  // namespace ingot::format
