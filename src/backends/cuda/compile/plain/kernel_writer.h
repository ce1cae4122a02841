// Writes a kernel that calls a template of kernels/plain/, describing its operands to it as
// kernels/plain/access.cuh expects.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "backends/cuda/compile/kernel_source.h"
#include "compiler/error.h"

namespace ingot::cuda {

// How a kernel indexes a tensor: each index runs over a group of axes, outermost first. An index
// whose group is empty is ignored, and one whose group is kRawOffset counts elements of memory.
using Indexing = std::vector<Ints>;
inline const Ints kRawOffset = {-1};

Ints axes_between(int first, int end);
Indexing each_alone(const Ints& axes);
Ints ordered_as_in(const TensorRef& tensor, const Ints& axes);
Size count_over(const TensorRef& tensor, const Ints& axes);

// Whether every vector along the last index is contiguous and aligned.
bool is_packed(const TensorRef& tensor, const Indexing& indexing, int width);
// The widest vector, a power of two of at most `bytes`, that divides `count`.
int vector_width(const Size& count, DType dtype, int bytes = 16);
int power_of_two_between(int64_t wanted, int least, int most);  // rounding up

std::string double_literal(double value);

// What is done to each value before it is stored.
struct Epilogue {
  ScalarProgram program;          // may be empty
  std::vector<TensorRef> inputs;  // all of the program's
  int own_input = 0;              // which of them is the kernel's value instead; -1 for none

  static Epilogue of(const Operation& operation);
};

class KernelWriter {
 public:
  // `header` is under kernels/.
  explicit KernelWriter(std::string header) : header_(std::move(header)) {}

  // An expression of type `Index`, which is 32 bits wide if every such size is small.
  std::string index(const Size& size);
  std::string error_word() { return source_.error_word(); }
  KernelSource& source() { return source_; }

  // Each defines a variable. Vectors run along the last index, whose extent `width` must divide.
  void reads(std::string_view name, const TensorRef& tensor, const Indexing& indexing,
             int width = 1);
  void writes(std::string_view name, const TensorRef& tensor, const Indexing& indexing,
              int width = 1);
  // For a view, of any rank, that starts at a pointer which `source()` has given.
  void define(std::string_view name, const std::string& pointer, const TensorRef& tensor,
              const Indexing& indexing, int width);
  void epilogue(std::string_view name, const Indexing& indexing, int width,
                const Epilogue& epilogue);
  void output(std::string_view name, const TensorRef& tensor, const Indexing& indexing, int width,
              const Epilogue& epilogue = {});

  template <typename... Arguments>
  void line(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    body_ += "  " + fmt::format(format, std::forward<Arguments>(arguments)...) + "\n";
  }

  void add_function(std::string_view text) { functions_ += text; }

  Launch finish(const Size& blocks, int threads, int min_blocks_per_multiprocessor = 1);

 private:
  std::string offset(const std::string& flat, const std::vector<Run>& runs);
  void must_hold(const Size& size);

  std::string header_;
  KernelSource source_;
  std::string functions_;
  std::string body_;
  bool needs_wide_index_ = false;
};

}  // namespace ingot::cuda
