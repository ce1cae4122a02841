#include "compiler/convert/table.h"

#include <algorithm>

#include "compiler/convert/quantized.h"
#include "ingot/compiler.h"

namespace ingot::frontend {
namespace {

using Converters = std::map<std::string, Converter, std::less<>>;

void insert(Converters& converters, std::string_view names, const Converter& converter) {
  while (!names.empty()) {
    const std::string name(names.substr(0, names.find(' ')));
    names.remove_prefix(std::min(name.size() + 1, names.size()));
    const bool has_namespace = name.find('.') != std::string::npos;
    const bool is_new = converters.emplace(has_namespace ? name : "aten." + name, converter).second;
    expect(is_new, "one converter for each operator");
  }
}

ConverterMatch find_among(const Converters& converters, std::string_view family) {
  auto found = converters.find(family);
  if (found == converters.end()) found = converters.find(out_of_place_family(family));
  if (found != converters.end()) return {&found->second};

  constexpr std::string_view kCopy = "_copy";
  if (!family.ends_with(kCopy)) return {};
  found = converters.find(family.substr(0, family.size() - kCopy.size()));
  if (found == converters.end() || found->second.role != Role::kView) return {};
  return {&found->second, true};
}

}  // namespace

std::vector<Operand> ConvertFn::operator()(Call& call) const {
  std::vector<Operand> results;
  if (tensor_ != nullptr) results.push_back(Operand::of_tensor(tensor_(call).value()));
  if (number_ != nullptr) results.push_back(number_(call));
  if (nothing_ != nullptr) nothing_(call);
  if (tensors_ != nullptr) {
    for (const Tensor& tensor : tensors_(call))
      results.push_back(Operand::of_tensor(tensor.value()));
  }
  return results;
}

ConverterTable::ConverterTable() {
  for (const auto add_family :
       {add_activation_converters, add_attention_converters,   add_binary_converters,
        add_complex_converters,    add_convolution_converters, add_einsum_converters,
        add_expert_converters,     add_factory_converters,     add_fourier_converters,
        add_index_converters,      add_join_converters,        add_loss_converters,
        add_matmul_converters,     add_norm_converters,        add_number_converters,
        add_pad_converters,        add_pool_converters,        add_recurrent_converters,
        add_reduction_converters,  add_resize_converters,      add_sampling_converters,
        add_scatter_converters,    add_selection_converters,   add_slice_converters,
        add_sort_converters,       add_statistics_converters,  add_unary_converters,
        add_view_converters,       add_quantized_converters}) {
    add_family(*this);
  }
  for (const auto& [name, converter] : for_reals_) names_.push_back(name);
  for (const auto& [name, converter] : for_complex_) {
    if (!for_reals_.contains(name)) names_.push_back(name);
  }
  std::sort(names_.begin(), names_.end());
}

const ConverterTable& ConverterTable::get() {
  static const ConverterTable kTable;
  return kTable;
}

void ConverterTable::add_view(std::string_view names, ConvertFn convert, int64_t variant) {
  add_as(Role::kView, names, convert, variant);
}

void ConverterTable::add_as(Role role, std::string_view names, ConvertFn convert, int64_t variant) {
  insert(for_reals_, names, {convert, role, variant});
}

void ConverterTable::add_for_complex(Role role, std::string_view names, ConvertFn convert,
                                     int64_t variant) {
  insert(for_complex_, names, {convert, role, variant, true});
}

ConverterMatch ConverterTable::find(std::string_view family, bool involves_complex) const {
  const ConverterMatch match =
      involves_complex ? find_among(for_complex_, family) : ConverterMatch();
  return match.converter != nullptr ? match : find_among(for_reals_, family);
}

std::string out_of_place_family(std::string_view family) {
  constexpr std::string_view kAssigning = "aten.__i";
  if (family.starts_with(kAssigning))
    return "aten.__" + std::string(family.substr(kAssigning.size()));
  const bool is_in_place =
      family.ends_with('_') && !family.ends_with("__") && !family.starts_with("_operator.");
  return std::string(is_in_place ? family.substr(0, family.size() - 1) : family);
}

}  // namespace ingot::frontend

const char* ingot_compiler_operator(size_t index) try {
  const std::vector<std::string>& names = ingot::frontend::ConverterTable::get().names();
  return index < names.size() ? names[index].c_str() : nullptr;
} catch (const std::exception&) {
  return nullptr;
}
