// The calibration file that an option names.
#pragma once

#include <string>

#include "compiler/options.h"

namespace ingot {

// A build with no samples reads the file. For one with samples, this checks that writing it will
// work and will replace nothing but another calibration.
void open_calibration_file(CompileOptions& options);
// Does nothing unless the build had samples and a file is named.
void write_calibration_file(const CompileOptions& options, const std::string& text);

}  // namespace ingot
