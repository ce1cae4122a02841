#include "backends/cuda/run/stream_order.h"

namespace ingot::cuda {

Status StreamOrder::start() {
  return check(driver().create_event(done_.receive(), CU_EVENT_DISABLE_TIMING), "create an event");
}

Status StreamOrder::enter(CUstream stream) {
  const Driver& api = driver();
  unsigned long long id = 0;
  INGOT_TRY(check(api.stream_id(stream, &id), "identify the caller's stream"));
  if (has_entered_ && id != stream_id_) {
    if (!is_done_recorded_) {
      INGOT_TRY(check(api.record_event(done_.get(), stream_), "mark the end of the last call"));
    }
    INGOT_TRY(check(api.stream_wait_event(stream, done_.get(), 0),
                    "order the caller's stream after the last call"));
  }
  stream_ = stream;
  stream_id_ = id;
  has_entered_ = true;
  is_done_recorded_ = false;
  return {};
}

Status StreamOrder::leave() {
  // The default stream cannot go away, so its event can wait until it is needed.
  if (stream_ == nullptr || stream_ == CU_STREAM_LEGACY) return {};
  is_done_recorded_ = true;
  return check(driver().record_event(done_.get(), stream_), "mark the end of a call");
}

}  // namespace ingot::cuda
