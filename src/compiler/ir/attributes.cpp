#include "compiler/ir/attributes.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

namespace ingot {
namespace {

struct Printer {
  std::string operator()(int64_t value) const { return std::to_string(value); }
  std::string operator()(double value) const { return fmt::format("{}", value); }
  std::string operator()(const std::string& value) const { return '"' + value + '"'; }
  std::string operator()(const Sizes& value) const { return to_string(value); }
  std::string operator()(const Ints& value) const {
    return to_string(Sizes(value.begin(), value.end()));
  }
  std::string operator()(const ConstantPtr& value) const {
    if (value == nullptr) return "none";
    return fmt::format("<{} {}{}>", value->name.empty() ? "constant" : value->name,
                       name_of(value->dtype), (*this)(value->shape));
  }
};

// By bits, so that NaN equals itself and the two zeros differ.
bool same_entry(const Attributes::Entry& a, const Attributes::Entry& b) {
  const double* x = std::get_if<double>(&a.second);
  const double* y = std::get_if<double>(&b.second);
  if (x == nullptr || y == nullptr) return a == b;
  return a.first == b.first && std::bit_cast<int64_t>(*x) == std::bit_cast<int64_t>(*y);
}

}  // namespace

Attributes& Attributes::set(std::string_view name, Value value) {
  const auto place = std::find_if(entries_.begin(), entries_.end(),
                                  [&](const Entry& entry) { return entry.first >= name; });
  if (place != entries_.end() && place->first == name) {
    place->second = std::move(value);
  } else {
    entries_.emplace(place, name, std::move(value));
  }
  return *this;
}

const Attributes::Value* Attributes::find(std::string_view name) const {
  for (const Entry& entry : entries_) {
    if (entry.first == name) return &entry.second;
  }
  return nullptr;
}

std::string Attributes::to_string() const {
  std::string text;
  for (const auto& [name, value] : entries_) {
    text += fmt::format("{}{}={}", text.empty() ? "" : " ", name, std::visit(Printer{}, value));
  }
  return text;
}

bool Attributes::operator==(const Attributes& other) const {
  return std::equal(entries_.begin(), entries_.end(), other.entries_.begin(), other.entries_.end(),
                    same_entry);
}

}  // namespace ingot
