// The one table of converters. Each family of operators has a file that adds its own.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/convert/call.h"

namespace ingot::frontend {

// A function of a Call that gives a Tensor, Tensors, a number as an Operand, or nothing.
class ConvertFn {
 public:
  template <typename Function>
  ConvertFn(Function function) {  // NOLINT(google-explicit-constructor)
    set(+function);
  }

  std::vector<Operand> operator()(Call& call) const;

 private:
  void set(Tensor (*function)(Call&)) { tensor_ = function; }
  void set(Tensors (*function)(Call&)) { tensors_ = function; }
  void set(Operand (*function)(Call&)) { number_ = function; }
  void set(void (*function)(Call&)) { nothing_ = function; }

  Tensor (*tensor_)(Call&) = nullptr;
  Tensors (*tensors_)(Call&) = nullptr;
  Operand (*number_)(Call&) = nullptr;
  void (*nothing_)(Call&) = nullptr;
};

enum class Role : uint8_t {
  kCompute,
  kView,           // its results alias its first argument, or that list's items in turn
  kEntangledCopy,  // a view in PyTorch that the IR's views cannot express
  kBookkeeping,    // sizes and checks: never left to PyTorch, and not counted as an operator
};

struct Converter {
  ConvertFn convert;
  Role role = Role::kCompute;
  int64_t variant = 0;
  bool takes_complex = false;
};

// Also covers the forms that differ only in where the result goes.
struct ConverterMatch {
  const Converter* converter = nullptr;
  bool is_copy_of_view = false;  // aten.permute_copy
};

class ConverterTable {
 public:
  static const ConverterTable& get();

  ConverterMatch find(std::string_view family, bool involves_complex) const;
  const std::vector<std::string>& names() const { return names_; }  // sorted

  // `names` is separated by spaces, and a name with no namespace is ATen's.
  template <typename Variant = int>
  void add(std::string_view names, ConvertFn convert, Variant variant = {}) {
    add_as(Role::kCompute, names, convert, static_cast<int64_t>(variant));
  }
  void add_view(std::string_view names, ConvertFn convert, int64_t variant = 0);
  void add_as(Role role, std::string_view names, ConvertFn convert, int64_t variant = 0);
  // For calls with a complex argument or result.
  void add_for_complex(Role role, std::string_view names, ConvertFn convert, int64_t variant = 0);

 private:
  ConverterTable();

  std::map<std::string, Converter, std::less<>> for_reals_;
  std::map<std::string, Converter, std::less<>> for_complex_;
  std::vector<std::string> names_;
};

// "aten.add" for "aten.add_", and "aten.__or__" for "aten.__ior__". Any other is left as it is.
std::string out_of_place_family(std::string_view family);

void add_activation_converters(ConverterTable& table);
void add_attention_converters(ConverterTable& table);
void add_binary_converters(ConverterTable& table);
void add_complex_converters(ConverterTable& table);
void add_convolution_converters(ConverterTable& table);
void add_einsum_converters(ConverterTable& table);
void add_expert_converters(ConverterTable& table);
void add_factory_converters(ConverterTable& table);
void add_fourier_converters(ConverterTable& table);
void add_index_converters(ConverterTable& table);
void add_join_converters(ConverterTable& table);
void add_loss_converters(ConverterTable& table);
void add_matmul_converters(ConverterTable& table);
void add_norm_converters(ConverterTable& table);
void add_number_converters(ConverterTable& table);
void add_pad_converters(ConverterTable& table);
void add_pool_converters(ConverterTable& table);
void add_recurrent_converters(ConverterTable& table);
void add_reduction_converters(ConverterTable& table);
void add_resize_converters(ConverterTable& table);
void add_sampling_converters(ConverterTable& table);
void add_scatter_converters(ConverterTable& table);
void add_selection_converters(ConverterTable& table);
void add_slice_converters(ConverterTable& table);
void add_sort_converters(ConverterTable& table);
void add_statistics_converters(ConverterTable& table);
void add_unary_converters(ConverterTable& table);
void add_view_converters(ConverterTable& table);

}  // namespace ingot::frontend
