#include "tasks/common/json.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "tasks/common/error.h"

namespace ingot::tasks {

// A tokenizer has a million values, so they lie in one array, each followed by those inside it.
struct Json::Node {
  enum class Kind : uint8_t { kNull, kFlag, kNumber, kText, kList, kObject };
  struct Span {
    uint32_t start = 0;
    uint32_t size = 0;
  };

  Kind kind = Kind::kNull;
  uint32_t end = 0;  // the first node that is not inside this one
  Span key;
  Span text;
  double number = 0;
};

struct Json::Document {
  std::string_view at(Node::Span span) const { return {strings.data() + span.start, span.size}; }

  std::string name;
  std::string strings;
  std::vector<Node> nodes;
};

namespace {

using Kind = Json::Node::Kind;

// nlohmann's SAX interface.
class Reader {
 public:
  explicit Reader(Json::Document& document) : document_(document) {}

  bool null() { return add({Kind::kNull}); }
  bool boolean(bool value) { return add({.kind = Kind::kFlag, .number = value ? 1.0 : 0.0}); }
  bool number_integer(int64_t value) { return number(static_cast<double>(value)); }
  bool number_unsigned(uint64_t value) { return number(static_cast<double>(value)); }
  bool number_float(double value, const std::string& /*text*/) { return number(value); }
  bool string(const std::string& value) { return add({.kind = Kind::kText, .text = keep(value)}); }
  static bool binary(const nlohmann::json::binary_t& /*value*/) { return false; }
  bool start_object(size_t /*size*/) { return open(Kind::kObject); }
  bool start_array(size_t /*size*/) { return open(Kind::kList); }
  bool end_object() { return close(); }
  bool end_array() { return close(); }
  bool key(const std::string& value) {
    key_ = keep(value);
    return true;
  }
  bool parse_error(size_t position, const std::string& /*token*/,
                   const nlohmann::json::exception& /*error*/) const {
    stop(INGOT_BAD_FILE, "{} is not JSON: see byte {}", document_.name, position);
  }

 private:
  static constexpr size_t kMaxDepth = 64;  // those who read a document may recurse

  uint32_t count() const { return static_cast<uint32_t>(document_.nodes.size()); }
  bool number(double value) { return add({.kind = Kind::kNumber, .number = value}); }

  Json::Node::Span keep(const std::string& text) {
    const auto start = static_cast<uint32_t>(document_.strings.size());
    document_.strings += text;
    return {start, static_cast<uint32_t>(text.size())};
  }

  bool add(Json::Node node) {
    node.key = std::exchange(key_, {});
    node.end = count() + 1;
    document_.nodes.push_back(node);
    return true;
  }

  bool open(Kind kind) {
    if (open_.size() == kMaxDepth) stop(INGOT_BAD_FILE, "{} nests too deeply", document_.name);
    open_.push_back(count());
    return add({kind});
  }

  bool close() {
    document_.nodes[open_.back()].end = count();
    open_.pop_back();
    return true;
  }

  Json::Document& document_;
  Json::Node::Span key_;
  std::vector<uint32_t> open_;
};

}  // namespace

Json Json::parse(std::string_view text, std::string name) {
  if (text.size() >= kAbsent) stop(INGOT_BAD_FILE, "{} is too large", name);
  auto document = std::make_shared<Document>();
  document->name = std::move(name);
  Reader reader(*document);
  using Input = nlohmann::detail::iterator_input_adapter<const char*>;
  // The public entry would also compile the readers of five binary formats.
  nlohmann::detail::parser<nlohmann::json, Input>(Input(text.data(), text.data() + text.size()))
      .sax_parse(&reader);
  return {std::move(document), 0};
}

const Json::Node& Json::node() const {
  static constexpr Node kNull;
  return index_ == kAbsent ? kNull : document_->nodes[index_];
}

bool Json::is_null() const {
  return node().kind == Kind::kNull;
}

bool Json::is_text() const {
  return node().kind == Kind::kText;
}

bool Json::is_list() const {
  return node().kind == Kind::kList;
}

Json Json::operator[](std::string_view key) const {
  if (is_null()) return {document_, kAbsent, key};
  if (node().kind != Kind::kObject) reject("an object");
  for (uint32_t i = index_ + 1; i < node().end; i = document_->nodes[i].end) {
    if (document_->at(document_->nodes[i].key) == key) return {document_, i};
  }
  return {document_, kAbsent, key};
}

std::vector<Json> Json::items() const {
  if (is_null()) return {};
  if (!is_list() && node().kind != Kind::kObject) reject("a list");
  std::vector<Json> found;
  for (uint32_t i = index_ + 1; i < node().end; i = document_->nodes[i].end) {
    found.push_back({document_, i});
  }
  return found;
}

std::string_view Json::key() const {
  return index_ == kAbsent ? absent_key_ : document_->at(node().key);
}

bool Json::flag() const {
  if (node().kind != Kind::kFlag) reject("true or false");
  return node().number != 0;
}

double Json::number() const {
  if (node().kind != Kind::kNumber) reject("a number");
  return node().number;
}

int64_t Json::integer() const {
  const double value = number();
  if (value != std::trunc(value) || std::abs(value) > 0x1p53) reject("an integer");
  return static_cast<int64_t>(value);
}

int64_t Json::integer_in(int64_t low, int64_t high) const {
  const int64_t value = integer();
  if (value < low || value > high) reject(fmt::format("from {} to {}", low, high));
  return value;
}

std::string_view Json::text() const {
  if (!is_text()) reject("a string");
  return document_->at(node().text);
}

std::vector<int64_t> Json::integers() const {
  std::vector<int64_t> values;
  for (const Json& item : items()) values.push_back(item.integer());
  return values;
}

std::vector<float> Json::floats() const {
  std::vector<float> values;
  for (const Json& item : items()) values.push_back(static_cast<float>(item.number()));
  return values;
}

void Json::reject(std::string_view expected) const {
  const std::string subject = key().empty() ? "a value" : fmt::format("'{}'", key().substr(0, 80));
  stop(INGOT_BAD_FILE, "in {}, {} should be {}", document_ ? document_->name : "the settings",
       subject, expected);
}

std::string json_quoted(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace ingot::tasks
