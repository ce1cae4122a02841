#include "cli/npy.h"

#include <algorithm>
#include <cstring>

#include "cli/files.h"
#include "cli/numbers.h"
#include "cli/text.h"

namespace ingot::cli {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::string_view kTypeCodes[] = {"b1", "u1", "i1", "i2", "i4",
                                           "i8", "f2", "",   "f4", "f8"};

struct Header {
  ingot_dtype dtype = INGOT_FLOAT32;
  bool is_big_endian = false;
  bool is_column_major = false;
  Tensor::Shape shape;
};

// What follows `key` in the header, which is the text of a Python dictionary.
std::string_view value_of(std::string_view header, std::string_view key) {
  const size_t start =
      header.find_first_not_of(": '\"", std::min(header.find(key), header.size()) + key.size());
  if (start == std::string_view::npos) stop(INGOT_BAD_FILE, "its header has no '{}'", key);
  return header.substr(start);
}

Tensor::Shape read_shape(std::string_view value) {
  const size_t end = value.find(')');
  std::string sizes(value.substr(1, end - 1));
  std::erase_if(sizes, [](char c) { return c == ' ' || c == 'L'; });
  if (sizes.ends_with(',')) sizes.pop_back();
  std::replace(sizes.begin(), sizes.end(), ',', 'x');
  const std::optional<Tensor::Shape> shape = sizes.empty() ? Tensor::Shape() : parse_shape(sizes);
  if (value[0] != '(' || end == std::string_view::npos || !shape) {
    stop(INGOT_BAD_FILE, "its header has no sound shape");
  }
  return *shape;
}

Header read_header(std::string_view text) {
  std::string_view type = value_of(text, "descr");
  type = type.substr(0, type.find_first_of("'\""));
  const auto* code = std::find(std::begin(kTypeCodes), std::end(kTypeCodes), type.substr(1));
  if (code == std::end(kTypeCodes) || code->empty()) {
    stop(INGOT_BAD_INPUT, "expected bool, uint8, a signed integer or a float, got the dtype '{}'",
         type);
  }
  return {static_cast<ingot_dtype>(code - kTypeCodes), type[0] == '>',
          value_of(text, "fortran_order").starts_with("True"), read_shape(value_of(text, "shape"))};
}

// Takes the header off the front of `file`.
std::string_view take_header(std::string_view& file) {
  const size_t start = kMagic.size() + 2;
  const size_t length_bytes = file.size() > start && file[kMagic.size()] == 1 ? 2 : 4;
  uint32_t length = 0;
  if (file.size() >= start + length_bytes) std::memcpy(&length, file.data() + start, length_bytes);
  if (file.size() < start + length_bytes + length) stop(INGOT_BAD_FILE, "its header is cut short");
  const std::string_view header = file.substr(start + length_bytes, length);
  file.remove_prefix(start + length_bytes + length);
  return header;
}

void copy_from_column_major(const char* from, const Tensor& to, size_t width) {
  const ingot_tensor& raw = to.raw();
  const size_t count = to.element_count();
  for (size_t index = 0; index < count; ++index) {
    size_t place = 0;
    size_t rest = index;
    for (int axis = 0; axis < raw.rank; rest /= raw.shape[axis++]) {
      place += rest % raw.shape[axis] * raw.strides[axis];
    }
    std::memcpy(static_cast<char*>(raw.data) + place * width, from + index * width, width);
  }
}

}  // namespace

bool is_npy(std::string_view file) {
  return file.starts_with(kMagic);
}

Tensor read_npy(std::string_view file) {
  const Header header = read_header(take_header(file));
  const size_t width = dtype_info(header.dtype).bytes;
  // A view first, so that a header that lies allocates nothing.
  const size_t bytes = Tensor::view<uint8_t>(nullptr, header.shape).element_count() * width;
  if (file.size() < bytes) {
    stop(INGOT_BAD_FILE, "it is truncated: expected {} bytes of data, got {}", bytes, file.size());
  }
  Tensor tensor(header.dtype, header.shape);
  auto* data = static_cast<char*>(tensor.raw().data);
  if (header.is_column_major) {
    copy_from_column_major(file.data(), tensor, width);
  } else {
    std::copy_n(file.data(), bytes, data);
  }
  for (size_t at = 0; header.is_big_endian && at < bytes; at += width) {
    std::reverse(data + at, data + at + width);
  }
  return tensor;
}

void write_npy(const Tensor& tensor, const std::string& path) {
  if (tensor.dtype() == INGOT_BFLOAT16) return write_npy(converted(tensor, INGOT_FLOAT32), path);
  constexpr size_t kAlignment = 64;
  std::string sizes;
  for (const int64_t size : tensor.shape()) sizes += fmt::format("{}, ", size);
  std::string text = fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({})}}",
                                 kTypeCodes[tensor.dtype()], sizes);
  const size_t before_text = kMagic.size() + 4;
  text.append(kAlignment - 1 - (before_text + text.size()) % kAlignment, ' ').push_back('\n');
  std::string header(kMagic);
  header += {1, 0, static_cast<char>(text.size() & 0xff), static_cast<char>(text.size() >> 8)};
  header += text;

  AtomicFile file;
  check(file.open(path.c_str()).to_c());
  check(file.write(std::as_bytes(std::span(header))).to_c());
  check(file.write({static_cast<const std::byte*>(tensor.raw().data), tensor.byte_count()}).to_c());
  check(file.commit(/*durable=*/false).to_c());
}

}  // namespace ingot::cli
