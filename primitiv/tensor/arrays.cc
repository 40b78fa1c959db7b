// Arrays are row-major and tensors column-major, so each sample's elements are reordered on the host.
#include "primitiv/tensor/arrays.h"

#include <limits>

#include "primitiv/base/log.h"
#include "primitiv/io/safetensors.h"
#include "primitiv/tensor/ops/ops.h"
#include "primitiv/tensor/promotion.h"

namespace primitiv::io {

namespace {

Tensor upload(const char *name, const Array &array, bool batched, ElementType type, Device *device) {
  const plan::Type stored = detail::storage_type(name, type);
  check_bytes(array);
  PRIMITIV_REQUIRE(!batched || !array.shape.empty(), "{}: a scalar has no axis for the batch", name);
  Sizes dims(array.shape.begin() + (batched ? 1 : 0), array.shape.end());
  while (!dims.empty() && dims.back() == 1) dims.pop_back();
  const std::size_t element_size = info(array.type).size, count = array.bytes.size() / element_size;
  PRIMITIV_REQUIRE(count > 0 && count <= std::numeric_limits<std::uint32_t>::max() && dims.size() <= Shape::MAX_DEPTH,
                   "{}: a tensor has from 1 to 2^32 - 1 elements and at most {} dims, got the shape {}", name,
                   Shape::MAX_DEPTH, to_string(array.shape));
  const Shape shape(std::vector<std::uint32_t>(dims.begin(), dims.end()), batched ? array.shape[0] : 1);
  const ops::Origin origin(name);
  return detail::upload_elements({array.type, {count}, to_column_major(array.bytes, dims, element_size)}, shape, stored,
                                 Device::get_reference_or_default(device));
}

Bytes bytes_in_storage_order(const Tensor &x) {
  Bytes bytes(x.allocated_size());
  if (x.type() == ElementType::U32) {
    std::ranges::copy(bytes_of<std::uint32_t>(x.to_ids()), bytes.begin());
  } else {
    narrow(ops::type_of(x), x.to_vector(), bytes.data());
  }
  return bytes;
}

}  // namespace

Tensor to_tensor(const Array &array, Device *device) {
  return upload("to_tensor", array, false, ElementType::F32, device);
}

Tensor to_batch(const Array &array, Device *device) {
  return upload("to_batch", array, true, ElementType::F32, device);
}

Tensor to_tensor(const Array &array, ElementType type, Device *device) {
  return upload("to_tensor", array, false, type, device);
}

Tensor to_batch(const Array &array, ElementType type, Device *device) {
  return upload("to_batch", array, true, type, device);
}

Array to_array(const Tensor &x) {
  const std::vector<std::uint32_t> dims = x.shape().dims();
  Array array = {x.type(), Sizes(dims.begin(), dims.end()),
                 to_column_major(bytes_in_storage_order(x), Sizes(dims.rbegin(), dims.rend()), info(x.type()).size)};
  if (x.shape().has_batch()) array.shape.insert(array.shape.begin(), x.shape().batch());
  return array;
}

std::map<std::string, Tensor> read_tensors(const std::string &path, Device *device) {
  Safetensors file = read_known_arrays(path);
  for (const auto &[key, dtype] : file.unknown) {
    PRIMITIV_LOG(WARN, "read_tensors: \"{}\" in \"{}\" has the unsupported dtype {}, and is left out", key, path,
                 dtype);
  }
  return naming_file("read", path, [&] {
    std::map<std::string, Tensor> tensors;
    for (auto &[key, array] : file.arrays) {
      if (array.bytes.empty()) {
        PRIMITIV_LOG(WARN, "read_tensors: \"{}\" in \"{}\" has no elements, and is left out", key, path);
        continue;
      }
      tensors[key] = upload(key.c_str(), array, false, ElementType::F32, device);
      array = {};
    }
    return tensors;
  });
}

}  // namespace primitiv::io
