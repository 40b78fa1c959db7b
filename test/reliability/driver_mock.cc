// A program's own definition of a function comes before a shared library's, which `dlsym` can still find.
#include "test/reliability/driver_mock.h"

#include "primitiv/config.h"
#ifdef PRIMITIV_USE_OPENCL
#include <dlfcn.h>

#include <thread>
#include <vector>

#include "primitiv/devices/opencl/api.h"

#define REAL(name) reinterpret_cast<decltype(&(name))>(dlsym(RTLD_NEXT, #name))

namespace {

std::atomic<primitiv::test::DriverMock *> current{nullptr};
int empty_platform;

bool takes(std::atomic<int> &count) { return count > 0 && count-- > 0; }

}  // namespace

primitiv::test::DriverMock::DriverMock() { current = this; }
primitiv::test::DriverMock::~DriverMock() { current = nullptr; }

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint rank, const size_t *offset,
                              const size_t *items, const size_t *group, cl_uint waits, const cl_event *awaited,
                              cl_event *event) {
  static const auto real = REAL(clEnqueueNDRangeKernel);
  if (auto *mock = current.load()) {
    while (mock->stalls) std::this_thread::yield();
    if (takes(mock->refused_launches)) return CL_MEM_OBJECT_ALLOCATION_FAILURE;
  }
  return real(queue, kernel, rank, offset, items, group, waits, awaited, event);
}

cl_int clWaitForEvents(cl_uint count, const cl_event *events) {
  const cl_int status = REAL(clWaitForEvents)(count, events);
  auto *mock = current.load();
  return mock && takes(mock->failed_waits) ? CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST : status;
}

cl_int clGetEventInfo(cl_event event, cl_event_info what, size_t room, void *value, size_t *size) {
  const cl_int status = REAL(clGetEventInfo)(event, what, room, value, size);
  auto *mock = current.load();
  if (mock && what == CL_EVENT_COMMAND_EXECUTION_STATUS && takes(mock->killed_commands)) {
    *static_cast<cl_int *>(value) = CL_OUT_OF_RESOURCES;
  }
  return status;
}

cl_int clEnqueueFillBuffer(cl_command_queue queue, cl_mem buffer, const void *pattern, size_t pattern_size,
                           size_t offset, size_t size, cl_uint waits, const cl_event *awaited, cl_event *event) {
  if (auto *mock = current.load(); mock && takes(mock->refused_buffers)) return CL_MEM_OBJECT_ALLOCATION_FAILURE;
  return REAL(clEnqueueFillBuffer)(queue, buffer, pattern, pattern_size, offset, size, waits, awaited, event);
}

cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char **texts, const size_t *lengths,
                                     cl_int *status) {
  std::vector<const char *> all(texts, texts + count);
  if (auto *mock = current.load(); mock && lengths == nullptr) {
    all.insert(all.begin(), mock->injected_source.c_str());
    ++mock->programs;
  }
  return REAL(clCreateProgramWithSource)(context, static_cast<cl_uint>(all.size()), all.data(), lengths, status);
}

cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id *devices, const char *options,
                      void (*notify)(cl_program, void *), void *data) {
  if (auto *mock = current.load(); mock && options != nullptr) mock->last_build_options = options;
  return REAL(clBuildProgram)(program, count, devices, options, notify, data);
}

cl_int clGetPlatformIDs(cl_uint room, cl_platform_id *platforms, cl_uint *count) {
  const auto *mock = current.load();
  if (mock == nullptr || !mock->has_empty_platform) return REAL(clGetPlatformIDs)(room, platforms, count);
  if (platforms != nullptr) {
    *platforms++ = reinterpret_cast<cl_platform_id>(&empty_platform);
    --room;
  }
  const cl_int status = REAL(clGetPlatformIDs)(room, platforms, count);
  if (count != nullptr) ++*count;
  return status;
}

cl_int clGetDeviceIDs(cl_platform_id platform, cl_device_type type, cl_uint room, cl_device_id *devices,
                      cl_uint *count) {
  if (platform == reinterpret_cast<cl_platform_id>(&empty_platform)) return CL_DEVICE_NOT_FOUND;
  return REAL(clGetDeviceIDs)(platform, type, room, devices, count);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

#endif
