#include "backends/cuda/compile/steps.h"

#include <algorithm>

#include "compiler/error.h"

namespace ingot::cuda {
namespace {

template <typename T>
void append(Ints& words, const T& settings) {
  static_assert(sizeof(T) % sizeof(int64_t) == 0);
  const size_t start = words.size();
  words.resize(start + sizeof(T) / sizeof(int64_t));
  std::memcpy(&words[start], &settings, sizeof(T));
}

template <typename T>
int64_t push(std::vector<T>& list, const T& element) {
  list.push_back(element);
  return static_cast<int64_t>(list.size()) - 1;
}

class LaunchEncoder {
 public:
  explicit LaunchEncoder(const Launch& launch) : sizes_(launch.grid.begin(), launch.grid.end()) {
    const auto [x, y, z] = launch.cluster;
    const auto count = static_cast<int64_t>(launch.arguments.size());
    if (count > kMaxArguments) refuse("a GPU kernel cannot take {} arguments", count);
    append(settings_, LaunchSettings{launch.threads, launch.shared_bytes, {x, y, z}, count});
  }

  void operator()(const Reads& reads) {
    add(ArgumentKind::kInput, push(step_.inputs, reads.tensor));
  }
  void operator()(const Writes& writes) {
    add(ArgumentKind::kOutput, push(step_.outputs, writes.tensor));
  }
  void operator()(const Size& size) { add(ArgumentKind::kSize, push(sizes_, size)); }
  void operator()(ErrorWord /*word*/) { add(ArgumentKind::kErrorWord, 0); }

  void operator()(const TensorMap& map) {
    const size_t rank = map.tensor.rank();
    const bool is_im2col = !map.lower_corner.empty();
    expect(rank <= kMaxTensorMapRank && map.box.size() == (is_im2col ? 2 : rank) &&
               (map.steps.empty() || map.steps.size() == rank),
           "a tensor map's box and steps to match its axes");
    TensorMapSettings settings{.swizzle_bytes = map.swizzle_bytes, .is_im2col = is_im2col};
    std::copy(map.box.begin(), map.box.end(), settings.box);
    std::copy(map.steps.begin(), map.steps.end(), settings.steps);
    if (is_im2col) {
      expect(rank == 4 && map.lower_corner.size() == 2 && map.upper_corner.size() == 2,
             "an im2col map over four axes, with corners in two");
      std::copy(map.lower_corner.begin(), map.lower_corner.end(), settings.lower_corner);
      settings.upper_corner = push(sizes_, map.upper_corner[0]);
      sizes_.push_back(map.upper_corner[1]);
    }
    add(map.is_written ? ArgumentKind::kOutputMap : ArgumentKind::kInputMap,
        push(map.is_written ? step_.outputs : step_.inputs, map.tensor));
    append(settings_, settings);
  }

  Step finish(ConstantPtr cubin) {
    step_.kernel = kLaunchStep;
    step_.attributes.set(kSettingsKey, std::move(settings_))
        .set(kSizesKey, std::move(sizes_))
        .set(kCodeKey, std::move(cubin));
    return std::move(step_);
  }

 private:
  void add(ArgumentKind kind, int64_t index) { append(settings_, ArgumentSettings{kind, index}); }

  Step step_;
  Ints settings_;
  Sizes sizes_;
};

}  // namespace

Step launch_step(const Launch& launch, ConstantPtr cubin) {
  LaunchEncoder encoder(launch);
  for (const Argument& argument : launch.arguments) std::visit(encoder, argument);
  return encoder.finish(std::move(cubin));
}

Step library_step(const char* kernel, const LibrarySettings& settings,
                  std::vector<TensorRef> inputs, TensorRef output) {
  Step step{.kernel = kernel, .inputs = std::move(inputs), .outputs = {std::move(output)}};
  Ints words;
  append(words, settings);
  step.attributes.set(kSettingsKey, std::move(words));
  return step;
}

}  // namespace ingot::cuda
