// Named parameters of a node or a step. A key fixes its value's type, while hashing, printing and
// saving need to know no key.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "compiler/ir/constant.h"
#include "compiler/ir/size.h"

namespace ingot {

using Ints = std::vector<int64_t>;
using Sizes = std::vector<Size>;

template <typename T>
struct Key {
  using Type = T;
  const char* name;
};

class Attributes {
 public:
  using Value = std::variant<int64_t, double, std::string, Ints, Sizes, ConstantPtr>;
  using Entry = std::pair<std::string, Value>;

  template <typename T>
  Attributes& set(Key<T> key, typename Key<T>::Type value) {
    if constexpr (kStoredAsInteger<T>) {
      return set(key.name, Value(static_cast<int64_t>(value)));
    } else {
      return set(key.name, Value(std::move(value)));
    }
  }

  // An absent key reads as zero, false or empty.
  template <typename T>
  decltype(auto) get(Key<T> key) const {
    const Value* value = find(key.name);
    if constexpr (kStoredAsInteger<T>) {
      return static_cast<T>(value != nullptr ? std::get<int64_t>(*value) : 0);
    } else {
      static const T kAbsent{};
      return value != nullptr ? std::get<T>(*value) : kAbsent;
    }
  }

  Attributes& set(std::string_view name, Value value);
  const Value* find(std::string_view name) const;
  const std::vector<Entry>& entries() const { return entries_; }  // sorted by name
  std::string to_string() const;

  bool operator==(const Attributes& other) const;

 private:
  template <typename T>
  static constexpr bool kStoredAsInteger = std::is_integral_v<T> || std::is_enum_v<T>;

  std::vector<Entry> entries_;
};

}  // namespace ingot
