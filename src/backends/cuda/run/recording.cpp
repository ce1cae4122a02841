#include "backends/cuda/run/recording.h"

#include "backends/cuda/run/bound_launch.h"
#include "backends/cuda/run/dependencies.h"

namespace ingot::cuda {
namespace {

// The later kernel may start early, and waits for the earlier one in `wait_for_inputs`. As every
// generated kernel does that, its completion still implies that of all its ancestors, on which
// dropping the implied edges relies.
constexpr CUgraphEdgeData kProgrammaticEdge = {
    CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC, 0, CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC, {}};

Status record_event(Event& event, CUstream stream) {
  if (!event) {
    INGOT_TRY(check(driver().create_event(event.receive(), CU_EVENT_DEFAULT), "create an event"));
  }
  return check(driver().record_event(event.get(), stream), "record an event");
}

}  // namespace

Status Recording::record(Launcher& launcher, std::span<const Kernel> kernels,
                         const Bindings& bindings, bool branches) {
  clear();
  INGOT_TRY(nodes_.allocate(launcher.allocator(), kernels.size()));
  const Driver& api = driver();
  // Relaxed, so that the libraries, and the host's other threads, may allocate meanwhile.
  INGOT_TRY(check(api.begin_capture(launcher.own_stream(), CU_STREAM_CAPTURE_MODE_RELAXED),
                  "begin a graph"));
  const Status captured = capture(launcher, kernels, bindings, branches);
  const CUresult ended = api.end_capture(launcher.own_stream(), graph_.receive());
  INGOT_TRY(captured);
  INGOT_TRY(check(ended, "finish a graph"));
  return check(api.instantiate_graph(executable_.receive(), graph_.get(), 0),
               "instantiate a graph");
}

Status Recording::capture(Launcher& launcher, std::span<const Kernel> kernels,
                          const Bindings& bindings, bool branches) {
  Dependencies dependencies(kernels, bindings, branches);
  Array<void*> node_storage;
  Array<CUgraphEdgeData> edges;
  INGOT_TRY(dependencies.allocate(launcher.allocator()));
  INGOT_TRY(node_storage.allocate(launcher.allocator(), kernels.size()));
  INGOT_TRY(edges.allocate(launcher.allocator(), kernels.size()));

  auto* from = reinterpret_cast<CUgraphNode*>(node_storage.data());
  CUstream stream = launcher.own_stream();
  for (uint32_t step = 0; step < kernels.size(); ++step) {
    const Kernel& kernel = kernels[step];
    if (kernel.is_empty(bindings)) continue;
    const bool starts_early =
        kernel.kind == KernelKind::kLaunch && launcher.switches().dependent_launch;
    size_t count = 0;
    for (const uint32_t earlier : dependencies.of(step)) {
      from[count] = nodes_[earlier].last;
      edges[count] =
          starts_early && nodes_[earlier].is_kernel ? kProgrammaticEdge : CUgraphEdgeData{};
      ++count;
    }
    INGOT_TRY(check(driver().set_capture_dependencies(stream, from, edges.data(), count,
                                                      CU_STREAM_SET_CAPTURE_DEPENDENCIES),
                    "order a graph's steps"));
    INGOT_TRY(launcher.enqueue(kernel, bindings, stream));
    INGOT_TRY(find_last_node(stream, nodes_[step]));
  }
  return {};
}

Status Recording::find_last_node(CUstream stream, StepNode& node) {
  const Driver& api = driver();
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  CUgraph graph = nullptr;
  const CUgraphNode* tails = nullptr;
  const CUgraphEdgeData* edges = nullptr;
  size_t count = 0;
  INGOT_TRY(check(api.capture_info(stream, &status, nullptr, &graph, &tails, &edges, &count),
                  "inspect a graph"));
  if (status != CU_STREAM_CAPTURE_STATUS_ACTIVE) {
    return fail(INGOT_DEVICE_ERROR, "the capture of a CUDA graph was invalidated");
  }
  if (count != 1) {  // a library has forked
    return check(api.add_empty_node(&node.last, graph, tails, count), "join a graph's nodes");
  }
  node.last = tails[0];
  CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;
  INGOT_TRY(check(api.node_type(node.last, &type), "inspect a graph's node"));
  node.is_kernel = type == CU_GRAPH_NODE_TYPE_KERNEL;
  return {};
}

void Recording::clear() {
  executable_.reset();  // the driver keeps it until its launches have finished
  graph_.reset();
  nodes_.clear();
}

Status Recording::rebind(const Launcher& launcher, size_t index, const Kernel& kernel,
                         const Bindings& bindings) {
  if (nodes_[index].last == nullptr) return {};
  BoundLaunch launch;
  Status status = launch.bind(kernel, bindings, launcher.error_word());
  if (status.ok()) status = launch.update(executable_.get(), nodes_[index].last);
  return status.ok() ? status : kernel.failure(status);
}

Status Recording::launch(CUstream stream) const {
  return check(driver().launch_graph(executable_.get(), stream), "launch a graph");
}

Status Stopwatch::start(CUstream stream) {
  return record_event(start_, stream);
}

Status Stopwatch::stop(CUstream stream) {
  return record_event(stop_, stream);
}

Status Stopwatch::read(double& seconds) const {
  INGOT_TRY(check(driver().synchronize_event(stop_.get()), "finish timed work"));
  float milliseconds = 0;
  INGOT_TRY(check(driver().elapsed_time(&milliseconds, start_.get(), stop_.get()), "read a timer"));
  seconds = 1e-3 * milliseconds;
  return {};
}

}  // namespace ingot::cuda
