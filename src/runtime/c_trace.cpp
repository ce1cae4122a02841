#include <cstdio>

#include "ingot/trace.h"
#include "runtime/c_api.h"

namespace ingot {
namespace {

// Steps are timed one by one, and laid end to end.
class TraceText {
 public:
  TraceText(ingot_trace_writer write, void* user) : write_(write), user_(user) {}

  void begin(const char* method, ingot_device device) {
    put(R"({"displayTimeUnit":"ns","otherData":{"ingot":)");
    put_quoted(ingot_version());
    put(R"(,"method":)");
    put_quoted(method);
    put(device.kind == INGOT_CPU ? R"(,"device":"cpu"})" : R"(,"device":"cuda"})");
    put(R"(,"traceEvents":[)");
  }

  void begin_call(int32_t call) {
    call_ = call;
    step_ = 0;
  }

  void add(const ingot_step_time& step) {
    put(call_ == 0 && step_ == 0 ? "\n" : ",\n");
    put(R"({"ph":"X","pid":1,"tid":1,"name":)");
    put_quoted(step.label);
    put(R"(,"cat":)");
    put_quoted(step.kernel);
    const auto nanoseconds = static_cast<long long>(step.seconds * 1e9);
    put_microseconds("ts", clock_);
    put_microseconds("dur", nanoseconds);
    clock_ += nanoseconds;
    put(R"(,"args":{"modules":)");
    put_quoted(step.module);
    put_integer("call", call_);
    put_integer("step", step_++);
    put_integer("flops", step.flops);
    put_integer("bytes", step.bytes);
    put("}}");
  }

  Status end() {
    put("\n]}\n");
    return has_failed_ ? fail(INGOT_IO_ERROR, "the trace could not be written") : Status();
  }

 private:
  void put(const char* text) {
    has_failed_ = has_failed_ || write_(user_, text, std::strlen(text)) != 0;
  }

  void put_quoted(const char* text) {
    char piece[128];
    size_t length = 0;
    piece[length++] = '"';
    for (; *text != '\0'; ++text) {
      const auto letter = static_cast<unsigned char>(*text);
      const bool needs_escape = letter < ' ' || letter == '"' || letter == '\\';
      length += std::snprintf(piece + length, 7, needs_escape ? "\\u%04x" : "%c", letter);
      if (length + 8 < sizeof piece) continue;
      put(piece);
      length = 0;
    }
    std::memcpy(piece + length, "\"", 2);
    put(piece);
  }

  void put_integer(const char* key, long long value) {
    char text[48];
    std::snprintf(text, sizeof text, R"(,"%s":%lld)", key, value);
    put(text);
  }

  // Printed as integers, since %f would follow the host's locale.
  void put_microseconds(const char* key, long long nanoseconds) {
    put_integer(key, nanoseconds / 1000);
    char fraction[8];
    std::snprintf(fraction, sizeof fraction, ".%03d", static_cast<int>(nanoseconds % 1000));
    put(fraction);
  }

  ingot_trace_writer write_;
  void* user_;
  bool has_failed_ = false;
  int32_t call_ = 0;
  int32_t step_ = 0;
  long long clock_ = 0;
};

}  // namespace
}  // namespace ingot

ingot_status ingot_session_trace(ingot_session* session, size_t method, const ingot_tensor* inputs,
                                 size_t input_count, void* stream, int32_t calls,
                                 ingot_trace_writer write, void* user) {
  INGOT_REQUIRE(session != nullptr && write != nullptr && calls > 0);
  const auto* model = reinterpret_cast<const ingot_model*>(&ingot::from_c(session)->model());
  ingot_method_info info;
  if (const ingot_status error = ingot_model_method_info(model, method, &info)) return error;

  ingot::TraceText trace(write, user);
  trace.begin(info.name, ingot_model_device(model));
  const auto add = [](void* text, const ingot_step_time* step) {
    static_cast<ingot::TraceText*>(text)->add(*step);
  };
  for (int32_t call = 0; call < calls; ++call) {
    trace.begin_call(call);
    const ingot_status error =
        ingot_session_profile(session, method, inputs, input_count, stream, add, &trace);
    if (error != nullptr) return error;
  }
  return trace.end().to_c();
}
