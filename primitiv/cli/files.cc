// `primitiv inspect`, which summarises the arrays of a file, and `primitiv convert`, which rewrites 0.4's files.
#include <filesystem>

#include "primitiv/base/table.h"
#include "primitiv/base/value_summary.h"
#include "primitiv/cli/commands.h"
#include "primitiv/cli/json.h"
#include "primitiv/io/msgpack.h"
#include "primitiv/io/safetensors.h"

namespace primitiv::cli {
namespace {

using io::ElementType;

struct Contents {
  const char *format;
  std::map<std::string, io::Array> arrays;
};

Contents read_any(const std::string &path) {
  Contents contents = io::naming_file("read", path, [&]() -> Contents {
    io::InputFile file(path);
    if (io::is_msgpack(file)) return {"primitiv 0.4", io::arrays_of(io::parse_msgpack(file))};
    if (file.head().starts_with("\x93NUMPY")) return {"npy", {}};
    if (io::is_safetensors(file)) return {"safetensors", io::parse_safetensors(file).arrays};
    if (!file.head().starts_with("\x1f\x8b") && !file.head().starts_with(std::string(2, '\0'))) {
      file.refuse("a safetensors, primitiv 0.4, .npy or IDX file");
    }
    return {"idx", {}};
  });
  const std::string_view format = contents.format;
  if (format != "npy" && format != "idx") return contents;
  PRIMITIV_REQUIRE(std::filesystem::is_regular_file(path), "cannot read \"{}\": this format cannot come from a pipe",
                   path);
  contents.arrays[std::filesystem::path(path).filename()] = format == "npy" ? io::read_npy(path) : io::read_idx(path);
  return contents;
}

/// Types that are wider than a float are read as they are, or a large double would count as infinite.
detail::ValueSummary census_of(const io::Array &array) {
  const auto as = [&]<typename Number>(Number) {
    std::vector<Number> numbers(array.bytes.size() / sizeof(Number));
    std::ranges::copy(array.bytes, reinterpret_cast<std::uint8_t *>(numbers.data()));
    return detail::ValueSummary(numbers);
  };
  switch (array.type) {
    case ElementType::F64: return as(double{});
    case ElementType::I64: return as(std::int64_t{});
    case ElementType::U64: return as(std::uint64_t{});
    case ElementType::I32: return as(std::int32_t{});
    case ElementType::U32: return as(std::uint32_t{});
    default: return detail::ValueSummary(array.to_floats());
  }
}

}  // namespace

void inspect(const std::string &path, bool as_json) {
  const Contents contents = read_any(path);
  detail::Table rows = {{"name", "type", "shape", "min", "max", "NaN", "inf"}};
  Json arrays = Json::array();
  std::size_t elements = 0;
  for (const auto &[name, array] : contents.arrays) {
    const detail::ValueSummary summary = census_of(array);
    const std::string type(io::info(array.type).name);
    const auto bound = [&](double x) { return summary.has_finite() ? fmt::format("{:g}", x) : "-"; };
    elements += array.bytes.size() / io::info(array.type).size;
    rows.push_back({name, type, io::to_string(array.shape), bound(summary.least), bound(summary.greatest),
                    std::to_string(summary.nans), std::to_string(summary.infinities)});
    // Without a finite element the bounds are infinite, which JSON writes as null.
    arrays.push_back({{"name", name},
                      {"type", type},
                      {"shape", array.shape},
                      {"min", summary.least},
                      {"max", summary.greatest},
                      {"nan", summary.nans},
                      {"inf", summary.infinities}});
  }
  if (as_json) return print_json({{"format", contents.format}, {"arrays", arrays}});
  fmt::print("{}{}: {} array(s), {} element(s)\n", detail::to_text(std::move(rows), "<<<>>>>"), contents.format,
             arrays.size(), elements);
}

void convert(const std::string &from, const std::string &to) {
  std::error_code absent;
  PRIMITIV_REQUIRE(!std::filesystem::equivalent(from, to, absent), "convert: \"{}\" would overwrite its own input", to);
  io::Checkpoint checkpoint = io::naming_file("convert", from, [&] {
    io::InputFile file(from);
    if (!io::is_msgpack(file)) file.refuse("a file of primitiv 0.4");
    return io::parse_msgpack(file);
  });
  io::naming_file("write", to, [&] { io::write_checkpoint(to, std::move(checkpoint)); });
}

}  // namespace primitiv::cli
