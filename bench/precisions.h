#pragma once

#include <primitiv/primitiv.h>

#include <algorithm>
#include <map>

namespace bench {

inline const std::map<std::string, primitiv::Precision> PRECISIONS{{"fp32", primitiv::Precision::FP32},
                                                                   {"tf32x3", primitiv::Precision::TF32X3},
                                                                   {"tf32", primitiv::Precision::TF32},
                                                                   {"bf16", primitiv::Precision::BF16}};

inline std::string name_of(primitiv::Precision precision) {
  return std::ranges::find(PRECISIONS, precision, [](const auto &entry) { return entry.second; })->first;
}

}  // namespace bench
