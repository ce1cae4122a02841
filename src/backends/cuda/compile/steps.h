// Turns launches and library calls into steps, in the form of run/step_format.h.
#pragma once

#include "backends/cuda/compile/tactic.h"
#include "backends/cuda/run/step_format.h"

namespace ingot::cuda {

inline constexpr Key<Ints> kSettingsKey{kSettingsAttribute};
inline constexpr Key<Sizes> kSizesKey{kSizesAttribute};
inline constexpr Key<ConstantPtr> kCodeKey{kCodeAttribute};

// `cubin` may be null where only the operands are wanted.
Step launch_step(const Launch& launch, ConstantPtr cubin);
Step library_step(const char* kernel, const LibrarySettings& settings,
                  std::vector<TensorRef> inputs, TensorRef output);

}  // namespace ingot::cuda
