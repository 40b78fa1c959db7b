// References that follow their object when it moves, so that layers can be kept in a std::vector.
#pragma once

#include <memory>
#include <utility>

#include "primitiv/base/error.h"

namespace primitiv::detail {

template <typename Object>
class Handle;

/// The base of an object that handles name. One that is assigned to keeps its own handles, and takes those of the
/// source.
class Followed {
 public:
  Followed() : cell_(std::make_shared<Cell>(Cell{this, nullptr})) {}
  Followed(Followed &&other) noexcept { *this = std::move(other); }
  Followed &operator=(Followed &&other) noexcept {
    if (&other == this || other.cell_ == nullptr) return *this;
    if (cell_ == nullptr) cell_ = other.cell_;
    if (cell_ != other.cell_) other.cell_->successor = cell_;
    cell_->object = this;
    other.cell_ = nullptr;
    return *this;
  }

 protected:
  ~Followed() {
    if (cell_ != nullptr) cell_->object = nullptr;
  }

 private:
  template <typename Object>
  friend class Handle;

  struct Cell {
    Followed *object;
    std::shared_ptr<Cell> successor;  ///< Once its object has been assigned to another.
  };

  std::shared_ptr<Cell> cell_;
};

/// Owns nothing. Handles are equal if they were made of one object, with no assignment of it in between.
template <typename Object>
class Handle {
 public:
  Handle() = default;
  Handle(Object &object) {
    auto &own = static_cast<Followed &>(object).cell_;
    if (own == nullptr) own = std::make_shared<Followed::Cell>(Followed::Cell{&object, nullptr});
    cell_ = own;
  }

  /// Null if there is no object, or no longer.
  Object *get() const {
    const Followed::Cell *cell = cell_.get();
    while (cell != nullptr && cell->successor != nullptr) cell = cell->successor.get();
    return cell != nullptr ? static_cast<Object *>(cell->object) : nullptr;
  }
  Object &operator*() const {
    if (Object *object = get()) return *object;
    PRIMITIV_THROW_ERROR("a parameter or a layer was destroyed while a model, an optimizer or a graph still used it");
  }
  Object *operator->() const { return &**this; }

  /// Whether a new handle of its object would differ from this.
  bool is_outdated() const { return cell_->successor != nullptr; }
  bool operator<(const Handle &other) const { return cell_ < other.cell_; }

 private:
  std::shared_ptr<Followed::Cell> cell_;
};

}  // namespace primitiv::detail
