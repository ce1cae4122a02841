// The tactic that a tuner chose for each problem. A file keeps it, so that refitting times nothing.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>

namespace ingot {

class Backend;
struct CompileOptions;

inline constexpr std::string_view kTacticsAssetPrefix = "ingot.tactics/";  // and then the target

class TacticLog {
 public:
  // From now on the tuner follows `text`, which `to_text` gave. Lines that are unsound are skipped.
  void replay(std::string_view text);
  bool is_replaying() const { return is_replaying_; }

  void record(std::string_view key, const std::string& tactic);
  const std::string* recall(std::string_view key) const;  // null if the replay does not say
  std::string to_text() const;                            // of what was recorded

  // A choice was to be timed but could not be, so a later build should not reuse this one.
  void mark_guessed() { has_guessed_ = true; }
  bool has_guessed() const { return has_guessed_; }

 private:
  std::map<uint64_t, std::string> recorded_;  // by the hash of the key
  std::map<uint64_t, std::string> replayed_;
  bool is_replaying_ = false;
  bool has_guessed_ = false;
};

// As in backend.h. `log`, which may be null, outlives the back end.
namespace cpu {
std::unique_ptr<Backend> make_backend(const CompileOptions& options, const std::string& target,
                                      TacticLog* log);
}  // namespace cpu
namespace cuda {
std::unique_ptr<Backend> make_backend(const CompileOptions& options, const std::string& target,
                                      TacticLog* log);
}  // namespace cuda

}  // namespace ingot
