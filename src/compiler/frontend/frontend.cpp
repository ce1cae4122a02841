#include "compiler/frontend/frontend.h"

#include <algorithm>

#include "compiler/frontend/variant.h"
#include "compiler/partition/report.h"

namespace ingot {
namespace {

using frontend::ConvertedVariant;

// Which buffers are state, and which segments are too short, shows only once everything has been
// converted. Either calls for another round.
std::vector<ConvertedVariant> convert_all(const std::vector<SourceVariant>& variants,
                                          frontend::Requests& requests,
                                          const CompileOptions& options) {
  frontend::WeightPool weights;
  std::vector<ConvertedVariant> converted;
  for (bool is_settled = false; !is_settled;) {
    is_settled = true;
    converted.clear();
    for (const SourceVariant& variant : variants) {
      options.progress("convert", converted.size(), variants.size());
      const ConvertedVariant& last =
          converted.emplace_back(convert_variant(*variant.source, weights, requests));
      if (requests.add_short_segments(last.placements) || last.found_new_state) is_settled = false;
    }
  }
  return converted;
}

Method& method_named(Program& program, const std::string& name) {
  const auto found = std::find_if(program.methods.begin(), program.methods.end(),
                                  [&](const Method& method) { return method.name == name; });
  return found != program.methods.end() ? *found : program.methods.emplace_back(Method{name});
}

}  // namespace

Conversion convert(const std::vector<SourceVariant>& variants, const CompileOptions& options,
                   const frontend::CustomConverters& converters) {
  frontend::Requests requests(options, converters);
  std::vector<ConvertedVariant> converted = convert_all(variants, requests, options);

  Conversion conversion;
  std::vector<frontend::VariantReport> reports;
  std::vector<std::string> warnings = requests.unmatched();
  for (size_t i = 0; i < variants.size(); ++i) {
    const std::string& name = variants[i].method;
    ConvertedVariant& variant = converted[i];
    method_named(conversion.program, name).variants.push_back(std::move(variant.graph));
    conversion.assets["ingot.signature/" + name] = std::move(variant.signature);
    reports.push_back({name, std::move(variant.placements)});
    warnings.insert(warnings.end(), variant.warnings.begin(), variant.warnings.end());
  }
  if (options.require_full_compilation) frontend::require_full_compilation(reports);
  conversion.report = frontend::write_report(reports, std::move(warnings));
  return conversion;
}

}  // namespace ingot
