// User-defined operators, and how they take part in a graph.
#include "primitiv/graph/operator.h"

#include "primitiv/graph/apply.h"
#include "primitiv/graph/recording.h"
#include "primitiv/tensor/internals.h"

namespace primitiv {
namespace {

template <typename Pointer, typename Items>
std::vector<Pointer> pointers(Items &items) {
  std::vector<Pointer> all;
  all.reserve(items.size());
  for (auto &item : items) all.push_back(&item);
  return all;
}

/// A copy of `name` that is never freed, since instructions outlive their operators. Only so many are kept.
const char *lasting(const std::string &name) {
  constexpr std::size_t MOST_NAMES = 4096;
  static std::mutex mutex;
  static auto *const names = new std::set<std::string>;
  const std::lock_guard lock(mutex);
  return names->size() < MOST_NAMES || names->contains(name) ? names->insert(name).first->c_str() : "Operator";
}

class UserFunction final : public detail::Function {
 public:
  UserFunction(std::unique_ptr<Operator> op, std::vector<Shape> shapes, Device &device)
      : op_(std::move(op)), shapes_(std::move(shapes)), device_(device) {
    // It may hold trainable state of its own, so its backward function runs even if it depends on no parameter.
    traits = {.keep = autodiff::KEEP_X | autodiff::KEEP_Y,
              .batching = autodiff::Batching::IN_ORDER,
              .has_trainable_state = true};
  }

  void forward(detail::Forward &call, std::span<Tensor> results) const override {
    if (op_->has_inner_values()) return;
    op_->forward({call.arguments.begin(), call.arguments.end()}, pointers<Tensor *>(results));
    for (std::size_t i = 0; i < results.size(); ++i) check("result", i, results[i], shapes_[i], device_);
  }

  const Tensor &external_value(std::uint32_t result) const override {
    const std::vector<const Tensor *> values = op_->get_inner_values();
    PRIMITIV_REQUIRE(values.size() == shapes_.size() && values[result] != nullptr,
                     "{}: get_inner_values must give {} tensors, got {}", op_->name(), shapes_.size(), values.size());
    return *values[result];
  }

  bool may_keep_state() const override { return true; }

  void backward(detail::Backward &call) const override {
    std::vector<Tensor> gy, gx;
    for (std::size_t i = 0; i < shapes_.size(); ++i) {
      gy.push_back(call.gy(i).valid() ? call.gy(i) : ops::constant(device_, shapes_[i], 0));
    }
    for (const Tensor *x : call.arguments) gx.push_back(ops::constant(x->device(), x->shape(), 0));
    op_->backward({call.arguments.begin(), call.arguments.end()}, {call.results.begin(), call.results.end()},
                  pointers<const Tensor *>(gy), pointers<Tensor *>(gx));
    for (std::size_t i = 0; i < gx.size(); ++i) {
      check("argument gradient", i, gx[i], call.x(i).shape(), call.x(i).device());
      if (call.wants(i)) call.gx(i).add(gx[i]);
    }
  }

 private:
  void check(const char *what, std::size_t i, const Tensor &x, const Shape &shape, const Device &device) const {
    PRIMITIV_REQUIRE(x.valid() && x.shape() == shape, "{}: {} {} must have the shape {}, got {}", op_->name(), what, i,
                     shape.to_string(), x.valid() ? x.shape().to_string() : "an invalid tensor");
    PRIMITIV_REQUIRE(&x.device() == &device, "{}: {} {} is on the wrong device", op_->name(), what, i);
  }

  std::unique_ptr<Operator> op_;
  std::vector<Shape> shapes_;
  Device &device_;
};

}  // namespace

void Operator::forward_shape(const std::vector<const Shape *> &args, const std::vector<Shape *> &rets) const {
  PRIMITIV_REQUIRE(!args.empty(), "{}: an operator without arguments must override forward_shape", name());
  for (Shape *shape : rets) *shape = *args[0];
}

void Operator::forward(const std::vector<const Tensor *> &, const std::vector<Tensor *> &) const {
  PRIMITIV_FAIL("{}: an operator without inner values must override forward", name());
}

std::vector<const Tensor *> Operator::get_inner_values() const {
  PRIMITIV_FAIL("{}: an operator with inner values must override get_inner_values", name());
}

std::vector<Node> Graph::add_operator(std::unique_ptr<Operator> &&op, const std::vector<Node> &args) {
  PRIMITIV_REQUIRE(op != nullptr, "Graph::add_operator: the operator is null");
  const char *name = lasting(op->name());
  const std::uint32_t count = op->num_arguments();
  PRIMITIV_REQUIRE(count == Operator::ANY || (count == Operator::NONZERO ? !args.empty() : args.size() == count),
                   "{}: takes {} argument(s), got {}", name,
                   count == Operator::NONZERO ? "at least 1" : std::to_string(count), args.size());
  std::vector<const Shape *> argument_shapes;
  argument_shapes.reserve(args.size());
  for (const Node &node : args)
    argument_shapes.push_back(&state_->outputs[detail::NodeInternals::index_in(*state_, node, name)].shape());
  Device *device = op->get_device();
  PRIMITIV_REQUIRE(device != nullptr || !args.empty(), "{}: an operator without arguments must name a device", name);
  if (device == nullptr) device = &args[0].device();
  std::vector<Shape> shapes(op->num_returns());
  op->forward_shape(argument_shapes, pointers<Shape *>(shapes));

  std::vector<Node> results(shapes.size());
  detail::TypeInference numbers({});
  for (const Node &node : args) {
    if (node.type() != ElementType::U32) numbers.add(detail::typing_of(node));
  }
  const auto types = detail::TypeRule::exactly({numbers.result(name, *device).type});
  const bool has_inner_values = op->has_inner_values();
  record(*state_, {name, {}, types, device}, UserFunction(std::move(op), shapes, *device), pointers<const Node *>(args),
         results, shapes);
  for (std::uint32_t i = 0; has_inner_values && i < results.size(); ++i) {
    detail::Output &output = state_->outputs[detail::NodeInternals::index_in(*state_, results[i], name)];
    output.is_external = true;
    output.row = i;
  }
  return results;
}

}  // namespace primitiv
