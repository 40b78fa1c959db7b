// How functions take several Vars: as any container of Vars, or of pointers to them.
#pragma once

#include <type_traits>
#include <vector>

#include "primitiv/graph/graph.h"

namespace primitiv::detail {

template <typename Container>
using VarOf = std::remove_cv_t<std::remove_pointer_t<typename Container::value_type>>;

template <typename Container>
concept VarContainer = NodeOrTensor<VarOf<Container>>;

template <VarContainer Container>
std::vector<const VarOf<Container> *> pointers_to(const Container &xs) {
  std::vector<const VarOf<Container> *> pointers;
  if constexpr (requires { xs.size(); }) pointers.reserve(xs.size());
  for (const auto &x : xs) {
    if constexpr (std::is_pointer_v<typename Container::value_type>) {
      pointers.push_back(x);
    } else {
      pointers.push_back(&x);
    }
  }
  return pointers;
}

}  // namespace primitiv::detail
