// The JSON that a file holds as the asset "ingot.report". docs/format.md lists its keys.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "compiler/options.h"
#include "compiler/plan/file_writer.h"

namespace ingot {

inline constexpr const char* kReportAsset = "ingot.report";

// One entry of the report's "engines".
std::string report_engine(const CompiledEngine& engine, std::span<const PlanFootprint> footprints);

// Adds to `earlier`, which is the front end's report or that of a file being built again.
std::string complete_report(const std::string& earlier, const CompileOptions& options,
                            const std::vector<std::string>& engines);

// Joins the lists of two reports on different methods. Either may be empty.
std::string merge_reports(const std::string& first, const std::string& second);

}  // namespace ingot
