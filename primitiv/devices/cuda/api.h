// The part of CUDA's driver API that is used here. It is loaded at run time, so building needs no toolkit.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace primitiv::devices::cuda {

using Status = int;
inline constexpr Status INVALID_VALUE = 1, OUT_OF_MEMORY = 2;

/// The layout of CUDA_KERNEL_NODE_PARAMS_v1.
struct NodeParameters {
  void *function;
  unsigned groups[3], items[3];
  unsigned shared_bytes;
  void **arguments, **extra;
};

/// The layout of CUgraphEdgeData.
struct Edge {
  unsigned char from_port, to_port, type, reserved[5];
};

// Contexts, streams, events, modules, functions, graphs, nodes and device addresses all have the size of a pointer.
// clang-format off
#define PRIMITIV_CUDA_FUNCTIONS(ROW)                                                                  \
  ROW(cuInit, unsigned flags)                                                                         \
  ROW(cuDriverGetVersion, int *version)                                                               \
  ROW(cuGetErrorString, Status status, const char **text)                                             \
  ROW(cuDeviceGetCount, int *count)                                                                   \
  ROW(cuDeviceGet, int *device, int ordinal)                                                          \
  ROW(cuDeviceGetName, char *name, int room, int device)                                              \
  ROW(cuDeviceGetAttribute, int *value, int attribute, int device)                                    \
  ROW(cuDeviceTotalMem_v2, std::size_t *bytes, int device)                                            \
  ROW(cuDevicePrimaryCtxRetain, void **context, int device)                                           \
  ROW(cuCtxPushCurrent_v2, void *context)                                                             \
  ROW(cuCtxPopCurrent_v2, void **context)                                                             \
  ROW(cuCtxSynchronize, void)                                                                         \
  ROW(cuModuleLoadData, void **module, const void *image)                                             \
  ROW(cuModuleUnload, void *module)                                                                   \
  ROW(cuModuleGetFunction, void **function, void *module, const char *name)                           \
  ROW(cuFuncGetAttribute, int *value, int attribute, void *function)                                  \
  ROW(cuFuncSetAttribute, void *function, int attribute, int value)                                   \
  ROW(cuMemAlloc_v2, void **address, std::size_t bytes)                                               \
  ROW(cuMemFree_v2, void *address)                                                                    \
  ROW(cuMemHostAlloc, void **address, std::size_t bytes, unsigned flags)                              \
  ROW(cuMemFreeHost, void *address)                                                                   \
  ROW(cuMemcpyHtoDAsync_v2, void *to, const void *from, std::size_t bytes, void *stream)              \
  ROW(cuMemcpyDtoHAsync_v2, void *to, const void *from, std::size_t bytes, void *stream)              \
  ROW(cuStreamCreate, void **stream, unsigned flags)                                                  \
  ROW(cuStreamDestroy_v2, void *stream)                                                               \
  ROW(cuStreamWaitEvent, void *stream, void *event, unsigned flags)                                   \
  ROW(cuStreamSynchronize, void *stream)                                                              \
  ROW(cuEventCreate, void **event, unsigned flags)                                                    \
  ROW(cuEventDestroy_v2, void *event)                                                                 \
  ROW(cuEventRecord, void *event, void *stream)                                                       \
  ROW(cuEventSynchronize, void *event)                                                                \
  ROW(cuEventElapsedTime, float *milliseconds, void *start, void *end)                                \
  ROW(cuLaunchKernel, void *function, unsigned groups_x, unsigned groups_y, unsigned groups_z,        \
      unsigned items_x, unsigned items_y, unsigned items_z, unsigned shared_bytes, void *stream,      \
      void **arguments, void **extra)                                                                 \
  ROW(cuGraphCreate, void **graph, unsigned flags)                                                    \
  ROW(cuGraphDestroy, void *graph)                                                                    \
  ROW(cuGraphAddKernelNode, void **node, void *graph, void *const *after, std::size_t count,          \
      const NodeParameters *parameters)                                                               \
  ROW(cuGraphInstantiateWithFlags, void **executable, void *graph, unsigned long long flags)          \
  ROW(cuGraphExecDestroy, void *executable)                                                           \
  ROW(cuGraphExecKernelNodeSetParams, void *executable, void *node, const NodeParameters *parameters) \
  ROW(cuGraphLaunch, void *executable, void *stream)
// clang-format on

struct Api {
#define PRIMITIV_ROW(name, ...) Status (*name)(__VA_ARGS__) = nullptr;
  PRIMITIV_CUDA_FUNCTIONS(PRIMITIV_ROW)
#undef PRIMITIV_ROW
  /// Null before CUDA 12.3.
  Status (*cuGraphAddDependencies_v2)(void *graph, void *const *from, void *const *to, const Edge *edges,
                                      std::size_t count) = nullptr;
  /// Null before CUDA 12.0.
  Status (*cuTensorMapEncodeTiled)(void *map, int type, unsigned rank, void *start, const std::uint64_t *sizes,
                                   const std::uint64_t *byte_strides, const unsigned *box, const unsigned *steps,
                                   int interleave, int swizzle, int promotion, int fill) = nullptr;
  int version = 0;  ///< 1000 times the major version, plus 10 times the minor one.
};

/// Throws, and says what to install, if there is no driver or it cannot start.
const Api &api();

/// Whether the driver is installed and does not say that there is no GPU, though it may be unable to run one.
bool has_gpu();

/// Throws unless `status` is 0.
void check(Status status, const char *action);

}  // namespace primitiv::devices::cuda
