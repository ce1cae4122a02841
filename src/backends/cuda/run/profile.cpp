#include "backends/cuda/run/profile.h"

#include "backends/cuda/run/recording.h"

namespace ingot::cuda {
namespace {

constexpr size_t kRepeats = 32;

// What a kernel's outputs held before the repeats, which may update them in place.
class SavedOutputs {
 public:
  SavedOutputs(const Kernel& kernel, const Bindings& bindings, CUstream stream)
      : kernel_(kernel), bindings_(bindings), stream_(stream) {}

  Status save() {
    size_t bytes = 0;
    for (const uint32_t id : kernel_.outputs) bytes += extent_in_bytes(bindings_.tensors[id]);
    INGOT_TRY(allocate_on_device(bytes, "profiling", memory_.receive()));
    return transfer(/*restores=*/false);
  }

  Status restore() {
    INGOT_TRY(transfer(/*restores=*/true));
    return check(driver().synchronize_stream(stream_), "finish a profiled step");
  }

 private:
  Status transfer(bool restores) {
    CUdeviceptr saved = memory_.get();
    for (const uint32_t id : kernel_.outputs) {
      const CUdeviceptr live = to_address(bindings_.tensors[id].data);
      const size_t bytes = extent_in_bytes(bindings_.tensors[id]);
      if (bytes == 0) continue;
      INGOT_TRY(check(
          driver().copy_on_device(restores ? live : saved, restores ? saved : live, bytes, stream_),
          "copy a profiled step's output"));
      saved += bytes;
    }
    return {};
  }

  const Kernel& kernel_;
  const Bindings& bindings_;
  CUstream stream_;
  DeviceMemory memory_;
};

Status time_repeats(Launcher& launcher, const Kernel& kernel, const Bindings& bindings,
                    CUstream stream, double& seconds) {
  Kernel repeats[kRepeats];
  for (Kernel& repeat : repeats) repeat = kernel;
  INGOT_TRY(launcher.enqueue(kernel, bindings, stream));  // a library starts outside a capture
  Recording recording;
  INGOT_TRY(recording.record(launcher, repeats, bindings, /*branches=*/false));

  // The first launch keeps the GPU busy while the host queues the timed one.
  Stopwatch stopwatch;
  INGOT_TRY(recording.launch(stream));
  INGOT_TRY(stopwatch.start(stream));
  INGOT_TRY(recording.launch(stream));
  INGOT_TRY(stopwatch.stop(stream));
  double total = 0;
  INGOT_TRY(stopwatch.read(total));
  seconds += total / kRepeats;
  return {};
}

}  // namespace

Status profile_kernel(Launcher& launcher, const Kernel& kernel, const Bindings& bindings,
                      CUstream stream, double& seconds) {
  if (kernel.is_empty(bindings)) return {};
  SavedOutputs outputs(kernel, bindings, stream);
  INGOT_TRY(outputs.save());
  INGOT_TRY(time_repeats(launcher, kernel, bindings, stream, seconds));
  INGOT_TRY(outputs.restore());
  return launcher.enqueue(kernel, bindings, stream);
}

}  // namespace ingot::cuda
