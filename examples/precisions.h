// The values of the option --precision.
#pragma once

#include <primitiv/primitiv.h>

#include <map>
#include <string>

inline const std::map<std::string, primitiv::Precision> PRECISIONS{{"fp32", primitiv::Precision::FP32},
                                                                   {"tf32x3", primitiv::Precision::TF32X3},
                                                                   {"tf32", primitiv::Precision::TF32},
                                                                   {"bf16", primitiv::Precision::BF16}};
