// A mock of CUDA's driver library, which keeps device memory on the host and checks how it is called.
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <mutex>

#include "primitiv/devices/cuda/api.h"
#include "test/cuda/mock/host_kernel.h"
#include "test/cuda/mock/mock.h"

namespace primitiv::test {

CudaMock &cuda_mock() {
  static CudaMock mock;
  return mock;
}

namespace {

using devices::cuda::INVALID_VALUE;
using devices::cuda::NodeParameters;
using devices::cuda::OUT_OF_MEMORY;
using devices::cuda::Status;
using Work = std::function<void()>;
using Clock = std::chrono::steady_clock;

constexpr Status INVALID_IMAGE = 200, INVALID_CONTEXT = 201, LAUNCH_FAILED = 719;
constexpr int DEVICES = 2;

struct Stream {
  void run_until(std::size_t count) {
    for (; done < count; ++done, queued.pop_front()) queued.front()();
  }
  std::size_t end() const { return done + queued.size(); }

  std::deque<Work> queued;
  std::size_t done = 0;
  bool has_failed = false;
};

struct Event {
  Stream *stream = nullptr;
  std::size_t position = 0;
  std::shared_ptr<Clock::time_point> time = std::make_shared<Clock::time_point>();
};

struct Module {
  std::string source;
  std::list<HostKernel> kernels = {};
};

struct Node {
  void *function;
  std::function<bool()> work;
};
/// A graph and an executable alike. Nodes form a chain, and a node's handle is the address of the graph's own.
struct Graph {
  std::list<Node> nodes;
  std::map<void *, Node *> by_handle;
};

std::mutex mutex;
auto &streams = *new std::list<Stream>;
thread_local int entered_contexts = 0;

bool takes(std::atomic<int> &count) { return count > 0 && count-- > 0; }

template <typename Object>
Object &as(void *handle) {
  return *static_cast<Object *>(handle);
}

template <typename Value>
Status give(Value *to, std::type_identity_t<Value> value) {
  *to = std::move(value);
  return 0;
}

template <typename Action>
Status in_context(const Action &action) {
  const std::lock_guard lock(mutex);
  return entered_contexts > 0 ? action() : INVALID_CONTEXT;
}

template <typename Object>
Status destroy(void *handle) {
  return in_context([&] {
    delete &as<Object>(handle);
    return 0;
  });
}

Status enqueue(void *stream, Work work) {
  return in_context([&] {
    as<Stream>(stream).queued.push_back(std::move(work));
    return 0;
  });
}

Status launch(void *stream, std::list<Node> nodes) {
  if (takes(cuda_mock().refused_launches)) return OUT_OF_MEMORY;
  return enqueue(stream, [stream, nodes = std::move(nodes), is_killed = takes(cuda_mock().killed_kernels)] {
    for (const Node &node : nodes) as<Stream>(stream).has_failed |= is_killed || !node.work();
  });
}

Status wait(Stream &stream, std::size_t position) {
  stream.run_until(position);
  return stream.has_failed ? LAUNCH_FAILED : 0;
}

bool fits(const NodeParameters &p) {
  return p.items[0] <= 1024 && p.shared_bytes <= as<HostKernel>(p.function).granted_bytes;
}

Node node_of(const NodeParameters &p) {
  cuda_mock().largest_shared_bytes = std::max(cuda_mock().largest_shared_bytes.load(), p.shared_bytes);
  return {p.function, as<HostKernel>(p.function).bind(p.groups[0], p.items[0], p.shared_bytes, p.arguments)};
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
extern "C" {

// So that a definition cannot differ from what the library calls.
#define PRIMITIV_ROW(name, ...) Status name(__VA_ARGS__);
PRIMITIV_CUDA_FUNCTIONS(PRIMITIV_ROW)
#undef PRIMITIV_ROW

Status cuInit(unsigned) {
  const char *status = std::getenv("MOCK_CUDA_START_STATUS");
  return status != nullptr ? std::stoi(status) : 0;
}
Status cuDriverGetVersion(int *version) { return give(version, 11080); }
Status cuGetErrorString(Status status, const char **text) {
  return give(text, status == OUT_OF_MEMORY ? "out of memory" : "some failure");
}

Status cuDeviceGetCount(int *count) { return give(count, DEVICES); }
Status cuDeviceGet(int *device, int ordinal) { return ordinal < DEVICES ? give(device, ordinal) : INVALID_VALUE; }
Status cuDeviceGetName(char *name, int room, int device) {
  std::snprintf(name, room, "Mock %d", device);
  return 0;
}
Status cuDeviceGetAttribute(int *value, int attribute, int) {
  const std::map<int, int> values{{1, 1024}, {8, 48 << 10}, {13, 1500000}, {16, 4},
                                  {18, 0},   {75, 7},       {76, 5},       {97, HostKernel::SHARED_BYTES}};
  return values.contains(attribute) ? give(value, values.at(attribute)) : INVALID_VALUE;
}
Status cuDeviceTotalMem_v2(std::size_t *bytes, int) { return give(bytes, 1 << 30); }

Status cuDevicePrimaryCtxRetain(void **context, int) { return give(context, &mutex); }
Status cuCtxPushCurrent_v2(void *) { return give(&entered_contexts, entered_contexts + 1); }
Status cuCtxPopCurrent_v2(void **) { return give(&entered_contexts, entered_contexts - 1); }
Status cuCtxSynchronize() {
  return in_context([] {
    for (Stream &stream : streams) stream.run_until(stream.end());
    return 0;
  });
}

Status cuModuleLoadData(void **module, const void *image) {
  return in_context([&] { return give(module, new Module{static_cast<const char *>(image)}); });
}
Status cuModuleUnload(void *module) { return destroy<Module>(module); }
Status cuModuleGetFunction(void **function, void *module, const char *name) try {
  return in_context(
      [&] { return give(function, &as<Module>(module).kernels.emplace_back(as<Module>(module).source, name)); });
} catch (const std::exception &) {
  return INVALID_IMAGE;
}
Status cuFuncGetAttribute(int *value, int attribute, void *) {
  return attribute == 0 ? give(value, 1024) : INVALID_VALUE;
}

Status cuFuncSetAttribute(void *function, int attribute, int value) {
  const auto bytes = static_cast<unsigned>(value);
  if (attribute != 8 || bytes > cuda_mock().grantable_bytes) return INVALID_VALUE;
  return give(&as<HostKernel>(function).granted_bytes, bytes);
}

// New memory is full of NaN.
Status cuMemAlloc_v2(void **address, std::size_t bytes) {
  if (takes(cuda_mock().refused_buffers)) return OUT_OF_MEMORY;
  return in_context([&] { return give(address, std::memset(operator new(bytes), 0xff, bytes)); });
}
Status cuMemFree_v2(void *address) {
  operator delete(address);
  return 0;
}
Status cuMemHostAlloc(void **address, std::size_t bytes, unsigned) { return give(address, operator new(bytes)); }
Status cuMemFreeHost(void *address) { return cuMemFree_v2(address); }
Status cuMemcpyHtoDAsync_v2(void *to, const void *from, std::size_t bytes, void *stream) {
  return enqueue(stream, [=] { std::memcpy(to, from, bytes); });
}
Status cuMemcpyDtoHAsync_v2(void *to, const void *from, std::size_t bytes, void *stream) {
  return cuMemcpyHtoDAsync_v2(to, from, bytes, stream);
}

Status cuStreamCreate(void **stream, unsigned) {
  return in_context([&] { return give(stream, &streams.emplace_back()); });
}
Status cuStreamDestroy_v2(void *) { return 0; }
Status cuStreamWaitEvent(void *stream, void *event, unsigned) {
  return enqueue(stream, [awaited = as<Event>(event)] { awaited.stream->run_until(awaited.position); });
}
Status cuStreamSynchronize(void *stream) {
  return in_context([&] { return wait(as<Stream>(stream), as<Stream>(stream).end()); });
}

Status cuEventCreate(void **event, unsigned) { return give(event, new Event); }
Status cuEventDestroy_v2(void *event) { return destroy<Event>(event); }
Status cuEventRecord(void *event, void *stream) {
  return in_context([&] {
    auto &recorded = as<Event>(event);
    recorded.stream = &as<Stream>(stream);
    recorded.stream->queued.emplace_back([time = recorded.time] { *time = Clock::now(); });
    return give(&recorded.position, recorded.stream->end());
  });
}
Status cuEventSynchronize(void *event) {
  return in_context([&] { return wait(*as<Event>(event).stream, as<Event>(event).position); });
}
Status cuEventElapsedTime(float *milliseconds, void *start, void *end) {
  return give(milliseconds,
              std::chrono::duration<float, std::milli>(*as<Event>(end).time - *as<Event>(start).time).count());
}

Status cuLaunchKernel(void *function, unsigned groups, unsigned, unsigned, unsigned items, unsigned, unsigned,
                      unsigned shared_bytes, void *stream, void **arguments, void **) {
  ++cuda_mock().lone_launches;
  const NodeParameters parameters{function, {groups, 1, 1}, {items, 1, 1}, shared_bytes, arguments, nullptr};
  return fits(parameters) ? launch(stream, {node_of(parameters)}) : INVALID_VALUE;
}

Status cuGraphCreate(void **graph, unsigned) { return give(graph, new Graph); }
Status cuGraphDestroy(void *graph) { return destroy<Graph>(graph); }
Status cuGraphAddKernelNode(void **node, void *graph, void *const *after, std::size_t count,
                            const NodeParameters *parameters) {
  std::list<Node> &nodes = as<Graph>(graph).nodes;
  if (!fits(*parameters) || (!nodes.empty() && (count != 1 || *after != &nodes.back()))) return INVALID_VALUE;
  return give(node, &nodes.emplace_back(node_of(*parameters)));
}
Status cuGraphInstantiateWithFlags(void **executable, void *graph, unsigned long long) {
  if (takes(cuda_mock().refused_graphs)) return OUT_OF_MEMORY;
  ++cuda_mock().graphs;
  auto *copy = new Graph;
  for (Node &node : as<Graph>(graph).nodes) copy->by_handle[&node] = &copy->nodes.emplace_back(node);
  return give(executable, copy);
}
Status cuGraphExecDestroy(void *executable) { return destroy<Graph>(executable); }
Status cuGraphExecKernelNodeSetParams(void *executable, void *node, const NodeParameters *parameters) {
  ++cuda_mock().updated_nodes;
  Node *own = as<Graph>(executable).by_handle.at(node);
  return own->function == parameters->function && fits(*parameters) ? give(own, node_of(*parameters)) : INVALID_VALUE;
}
Status cuGraphLaunch(void *executable, void *stream) {
  ++cuda_mock().replays;
  return launch(stream, as<Graph>(executable).nodes);
}
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)

}  // namespace primitiv::test
