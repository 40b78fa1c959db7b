// Non-owning references that stay valid when their object is moved, so that layers can be kept in a std::vector.
#pragma once

#include <memory>
#include <utility>

#include "primitiv/base/error.h"

namespace primitiv::detail {

template <typename Object>
class Handle;

/// The base of a class that a Handle can refer to. After a move assignment, the handles of both the source and the
/// destination refer to the destination.
class PRIMITIV_API HandleTarget {
 public:
  HandleTarget() : cell_(std::make_shared<Cell>(Cell{this, nullptr})) {}
  HandleTarget(HandleTarget &&other) noexcept { *this = std::move(other); }
  HandleTarget &operator=(HandleTarget &&other) noexcept {
    if (&other == this || other.cell_ == nullptr) return *this;
    if (cell_ == nullptr) cell_ = other.cell_;
    if (cell_ != other.cell_) other.cell_->successor = cell_;
    cell_->object = this;
    other.cell_ = nullptr;
    return *this;
  }

 protected:
  ~HandleTarget() {
    if (cell_ != nullptr) cell_->object = nullptr;
  }

 private:
  template <typename Object>
  friend class Handle;

  struct Cell {
    HandleTarget *object;
    std::shared_ptr<Cell> successor;  ///< Set once the object has been move-assigned to another.
  };

  std::shared_ptr<Cell> cell_;
};

/// Refers to an object without owning it. Two handles are equal if they were made from the same object, and it was not
/// assigned in between.
template <typename Object>
class Handle {
 public:
  Handle() = default;
  Handle(Object &object) {
    auto &own = static_cast<HandleTarget &>(object).cell_;
    if (own == nullptr) own = std::make_shared<HandleTarget::Cell>(HandleTarget::Cell{&object, nullptr});
    cell_ = own;
  }

  /// The object, or null if there never was one or it has been destroyed.
  Object *get() const {
    const HandleTarget::Cell *cell = cell_.get();
    while (cell != nullptr && cell->successor != nullptr) cell = cell->successor.get();
    return cell != nullptr ? static_cast<Object *>(cell->object) : nullptr;
  }
  Object &operator*() const {
    if (Object *object = get()) return *object;
    throw Error("a parameter or a layer was destroyed while a model, an optimizer or a graph still used it");
  }
  Object *operator->() const { return &**this; }

  /// Whether the object has been assigned to another, so that a new handle to it would not equal this one.
  bool is_outdated() const { return cell_->successor != nullptr; }
  bool operator<(const Handle &other) const { return cell_ < other.cell_; }

 private:
  std::shared_ptr<HandleTarget::Cell> cell_;
};

}  // namespace primitiv::detail
