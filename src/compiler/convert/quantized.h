#pragma once

#include "compiler/convert/table.h"

namespace ingot::frontend {

void add_quantized_converters(ConverterTable& table);

}  // namespace ingot::frontend
