// Reads the JSON that a file holds. A value of the wrong kind is an INGOT_BAD_FILE that names it.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace ingot::tasks {

// A value in a parsed document, which its copies share and keep alive.
class Json {
 public:
  Json() = default;  // null
  // `name` says in errors what the document is.
  static Json parse(std::string_view text, std::string name);

  bool is_null() const;
  bool is_text() const;
  bool is_list() const;
  explicit operator bool() const { return !is_null(); }

  // Null if there is no such member, or if this is null.
  Json operator[](std::string_view key) const;
  // The elements of a list or the members of an object, in order. Null has none.
  std::vector<Json> items() const;
  std::string_view key() const;  // of a member

  bool flag() const;
  double number() const;
  int64_t integer() const;
  int64_t integer_in(int64_t low, int64_t high) const;  // both included
  std::string_view text() const;                        // valid as long as the document
  std::vector<int64_t> integers() const;
  std::vector<float> floats() const;

  // These give `otherwise` for null.
  bool flag(bool otherwise) const { return is_null() ? otherwise : flag(); }
  double number(double otherwise) const { return is_null() ? otherwise : number(); }
  int64_t integer(int64_t otherwise) const { return is_null() ? otherwise : integer(); }
  std::string_view text(std::string_view otherwise) const { return is_null() ? otherwise : text(); }

  [[noreturn]] void reject(std::string_view expected) const;

  struct Document;
  struct Node;

 private:
  static constexpr uint32_t kAbsent = UINT32_MAX;

  Json(std::shared_ptr<const Document> document, uint32_t index, std::string_view absent_key = {})
      : document_(std::move(document)), index_(index), absent_key_(absent_key) {}
  const Node& node() const;

  std::shared_ptr<const Document> document_;
  uint32_t index_ = kAbsent;
  std::string absent_key_;
};

// `text` as a JSON string, quotes included. Bytes that are not UTF-8 become U+FFFD.
std::string json_quoted(std::string_view text);

}  // namespace ingot::tasks
