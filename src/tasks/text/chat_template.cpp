#include "tasks/text/chat_template.h"

#include "tasks/common/error.h"
#include "tasks/text/tokenizer/utf8.h"

namespace ingot::tasks {
namespace {

// As Python's str.strip, which also takes the four separators.
std::string_view trimmed(std::string_view text) {
  const auto is_separator = [](char byte) { return byte >= 0x1c && byte <= 0x1f; };
  for (size_t size = 0; size != text.size();) {
    size = text.size();
    text = without_leading_space(without_trailing_space(text));
    if (!text.empty() && is_separator(text.front())) text.remove_prefix(1);
    if (!text.empty() && is_separator(text.back())) text.remove_suffix(1);
  }
  return text;
}

}  // namespace

ChatTemplate::ChatTemplate(const Json& json)
    : media_(json["media"].text("")),
      after_media_(json["after_media"].text("").size()),
      thought_end_(json["thought_end"].text("")),
      after_thought_(json["after_thought"].text("")),
      adds_special_tokens_(json["adds_special_tokens"].flag(false)) {
  for (const Json& joint : json["joints"].items()) joints_.emplace(joint.key(), joint.text());
  for (const Json& role : json["trimmed"].items()) trimmed_roles_.emplace(role.text());
  for (const Json& role : json["space_trimmed"].items()) space_trimmed_roles_.emplace(role.text());
}

const std::string& ChatTemplate::between(const std::string& before,
                                         const std::string& after) const {
  if (const auto found = joints_.find(before + ' ' + after); found != joints_.end()) {
    return found->second;
  }
  if (after == "end") {
    stop(INGOT_BAD_INPUT, "the model cannot reply to a conversation that ends with a '{}' message",
         before);
  }
  stop(INGOT_BAD_INPUT, "the model's chat template has no '{}' message {}", after,
       before == "start" ? "at the start" : fmt::format("after a '{}' message", before));
}

std::string_view ChatTemplate::without_thought(std::string_view reply) const {
  const size_t end = reply.rfind(thought_end_);
  if (thought_end_.empty() || end == std::string_view::npos) return reply;
  const size_t answer = reply.find_first_not_of(after_thought_, end + thought_end_.size());
  return reply.substr(std::min(answer, reply.size()));
}

std::string ChatTemplate::render(const std::vector<Turn>& turns) const {
  std::string text;
  std::string previous = "start";
  for (const Turn& turn : turns) {
    if (turn.role != "system" && turn.role != "user" && turn.role != "assistant") {
      stop(INGOT_BAD_INPUT, "a role is 'system', 'user' or 'assistant', got '{}'", turn.role);
    }
    const std::string& joint = between(previous, turn.role);
    const size_t place = joint.size() - std::min(joint.size(), after_media_);
    text.append(joint, 0, place);
    for (size_t i = 0; i < turn.media_count; ++i) text += media_;
    text.append(joint, place);
    std::string_view said = turn.text;
    if (turn.role == "assistant") said = without_thought(said);
    if (space_trimmed_roles_.contains(turn.role))
      said = said.substr(0, said.find_last_not_of(' ') + 1);
    text += trimmed_roles_.contains(turn.role) ? trimmed(said) : said;
    previous = turn.role;
  }
  return text + between(previous, "end");
}

}  // namespace ingot::tasks
