// The CSV file of a run's logged numbers, with one in each row. The caller adds the file's name to errors.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace primitiv::io {

inline constexpr const char *SCALARS_FILE = "scalars.csv";
inline constexpr std::string_view SCALARS_HEADER = "step,name,value,wall_time";

struct Scalar {
  std::uint64_t step;
  std::string name;
  double value;
  double time;  ///< In seconds since 1970.
};

/// The row with its line end. The name must have no control characters.
std::string row_of(const Scalar &scalar);
/// Visits the rows in order. A last row that a crash has cut short is passed over, and any other damage is an error
/// with its line.
void read_scalars(const std::string &path, const std::function<void(const Scalar &)> &visit);

}  // namespace primitiv::io
