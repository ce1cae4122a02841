#include "compiler/convert/table.h"

#include <algorithm>

#include "ingot/compiler.h"

namespace ingot::frontend {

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
       {add_activation_converters,  add_attention_converters, add_binary_converters,
        add_convolution_converters, add_einsum_converters,    add_expert_converters,
        add_factory_converters,     add_index_converters,     add_join_converters,
        add_loss_converters,        add_matmul_converters,    add_norm_converters,
        add_number_converters,      add_pad_converters,       add_pool_converters,
        add_recurrent_converters,   add_reduction_converters, add_resize_converters,
        add_sampling_converters,    add_scatter_converters,   add_selection_converters,
        add_slice_converters,       add_sort_converters,      add_statistics_converters,
        add_unary_converters,       add_view_converters}) {
    add_family(*this);
  }
  std::sort(entries_.begin(), entries_.end(),
            [](const Converter& a, const Converter& b) { return a.family < b.family; });
}

const ConverterTable& ConverterTable::get() {
  static const ConverterTable kTable;
  return kTable;
}

void ConverterTable::add_view(std::string_view names, ConvertFn convert, int64_t variant) {
  add_as(Role::kView, names, convert, variant);
}

void ConverterTable::add_as(Role role, std::string_view names, ConvertFn convert, int64_t variant) {
  while (!names.empty()) {
    const std::string name(names.substr(0, names.find(' ')));
    names.remove_prefix(std::min(name.size() + 1, names.size()));
    const bool has_namespace = name.find('.') != std::string::npos;
    entries_.push_back({has_namespace ? name : "aten." + name, convert, role, variant});
  }
}

const Converter* ConverterTable::find_exact(std::string_view family) const {
  const auto found = std::partition_point(entries_.begin(), entries_.end(),
                                          [&](const Converter& c) { return c.family < family; });
  return found != entries_.end() && found->family == family ? &*found : nullptr;
}

ConverterMatch ConverterTable::find(std::string_view family) const {
  if (const Converter* converter = find_exact(family)) return {converter};
  if (const Converter* converter = find_exact(out_of_place_family(family))) return {converter};
  constexpr std::string_view kCopy = "_copy";
  if (!family.ends_with(kCopy)) return {};
  const Converter* view = find_exact(family.substr(0, family.size() - kCopy.size()));
  return view != nullptr && view->is_view() ? ConverterMatch{view, true} : ConverterMatch{};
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
  const auto& entries = ingot::frontend::ConverterTable::get().entries();
  return index < entries.size() ? entries[index].family.c_str() : nullptr;
} catch (const std::bad_alloc&) {
  return nullptr;
}
