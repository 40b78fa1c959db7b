#include "primitiv/cli/inventory.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "primitiv/base/require.h"
#include "primitiv/blas.h"
#include "primitiv/config.h"
#include "primitiv/devices/cuda/device.h"
#include "primitiv/devices/gpu_choice.h"
#include "primitiv/devices/make_device.h"
#ifdef PRIMITIV_USE_OPENCL
#include "primitiv/devices/opencl/hardware.h"
#endif
#ifdef PRIMITIV_USE_OPENGL
#include "primitiv/devices/opengl/hardware.h"
#endif

namespace primitiv::cli {
namespace {

/// Adds the listing that `fill` makes, with the error message if it throws, so that a broken driver hides no other.
template <typename Fill>
void add(std::vector<Listing> &listings, const std::string &spec, Fill fill) {
  Listing listing = {spec};
  try {
    fill(listing);
    listing.description = listing.is_blas_only ? Blas(spec).description() : make_device(spec)->description();
  } catch (const Error &error) {
    listing.error_message = detail::message_of(error);
  }
  listings.push_back(std::move(listing));
}

void describe_host(Listing &listing) {
  listing.driver = "built in";
  listing.limits = {{"memory_bytes", static_cast<std::uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE)}};
}

void describe_gpu(Listing &listing) {
  const devices::gpu::Hardware hardware = devices::find_hardware(listing.spec);
  for (const char c : hardware.identity.substr(0, hardware.identity.size() - 1)) {
    listing.driver += c == '\n' ? "; " : std::string(1, c);
  }
  listing.limits = {{"memory_bytes", hardware.memory_bytes},
                    {"largest_buffer_bytes", hardware.largest_buffer_bytes},
                    {"local_memory_bytes", hardware.local_bytes},
                    {"compute_units", hardware.units},
                    {"work_group_size", hardware.group_size}};
  if (hardware.is_gpu) listing.gpu_vendor = hardware.vendor;
}

void add_cuda(std::vector<Listing> &listings) {
  std::uint32_t count = 0;
#ifdef PRIMITIV_USE_CUDA
  count = devices::CUDA::num_devices();
#endif
  for (std::uint32_t id = 0; id < count; ++id) add(listings, fmt::format("cuda:{}", id), describe_gpu);
  if (count == 0) add(listings, "cuda", describe_gpu);
}

#ifdef PRIMITIV_USE_OPENCL
namespace opencl = devices::opencl;

void add_opencl(std::vector<Listing> &listings) {
  const auto count = [&](const std::string &spec, const auto &list) -> std::size_t {
    try {
      return list().size();
    } catch (const Error &error) {
      listings.push_back({.spec = spec, .error_message = detail::message_of(error)});
      return 0;
    }
  };
  const std::size_t platforms = count("opencl", opencl::list_platforms);
  for (std::uint32_t p = 0; p < platforms; ++p) {
    const std::size_t devices = count(fmt::format("opencl:{}", p), [p] { return opencl::list_devices(p); });
    for (std::uint32_t d = 0; d < devices; ++d) {
      add(listings, fmt::format("opencl:{}:{}", p, d), describe_gpu);
    }
  }
  add(listings, "clblast", [](Listing &) {});
  // Without any OpenCL device, its absence is listed under the better-known name.
  if (!listings.back().error_message.empty()) listings.back().spec = "opencl";
}
#endif

#ifdef PRIMITIV_USE_OPENGL
namespace opengl = devices::opengl;

void describe_opengl(Listing &listing, const std::vector<opengl::Version> &versions) {
  opengl::Context context(versions);
  context.call("reading the version",
               [&] { listing.driver = reinterpret_cast<const char *>(context.gl.GetString(GL_VERSION)); });
  const auto hardware = opengl::Hardware::of(context, listing.spec == "opengl:minimal");
  listing.limits = {{"largest_buffer_bytes", hardware.buffer_bytes},
                    {"local_memory_bytes", hardware.shared_bytes},
                    {"work_group_size", hardware.group_size},
                    {"buffers_per_kernel", hardware.storage_buffers}};
}

void add_opengl(std::vector<Listing> &listings) {
  add(listings, "opengl", [](Listing &listing) { describe_opengl(listing, {opengl::DESKTOP_4_3, opengl::ES_3_1}); });
  if (listings.back().error_message.empty()) {
    for (const char *spec : {"opengl:es", "opengl:minimal"}) {
      add(listings, spec, [](Listing &listing) { describe_opengl(listing, {opengl::ES_3_1}); });
    }
  }
  add(listings, "gles", [](Listing &listing) { listing.is_blas_only = true; });
}
#endif

}  // namespace

std::vector<Listing> find_devices() {
  std::vector<Listing> listings;
  for (const char *spec : {"naive", "eigen"}) add(listings, spec, describe_host);
#ifdef PRIMITIV_USE_OPENCL
  add_opencl(listings);
#else
  add(listings, "opencl", [](Listing &) {});
#endif
  add_cuda(listings);
#ifdef PRIMITIV_USE_OPENGL
  add_opengl(listings);
#endif
#ifdef PRIMITIV_USE_OPENMP
  add(listings, "openmp", [](Listing &listing) { listing.is_blas_only = true; });
#endif
  return listings;
}

const Listing *find_listing(const std::vector<Listing> &listings, const std::string &spec,
                            const std::string &description) {
  const char *chosen = spec == "auto" ? std::getenv("PRIMITIV_DEVICE") : spec.c_str();
  auto found = std::ranges::find(listings, chosen != nullptr ? chosen : "", &Listing::spec);
  // Of equal GPUs, the first is taken.
  if (found == listings.end()) found = std::ranges::find(listings, description, &Listing::description);
  return found != listings.end() ? &*found : nullptr;
}

}  // namespace primitiv::cli
