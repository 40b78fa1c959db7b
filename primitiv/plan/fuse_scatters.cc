// Decides which gathers and maps are computed in the loop of the scatter that they feed, so that gathering, computing
// and scattering is one kernel with no array between. That loop stores nothing else, and has no reduction or product.
#include "primitiv/plan/passes.h"

namespace primitiv::plan {
namespace {

class ScatterFusion {
 public:
  explicit ScatterFusion(const Lowered &lowered)
      : program_(lowered.program),
        count_(static_cast<u32>(program_.size())),
        last_reader_(count_, 0),
        may_join_(count_) {
    for (u32 id = 0; id < count_; ++id) {
      may_join_[id] = is_elementwise(program_[id]) && !program_[id].kept && lowered.alias_targets[id].value == NONE;
      for_each_input(program_[id], [&](u32 input) { last_reader_[input] = id; });
    }
  }

  std::vector<u32> run(const Limits &limits) {
    assign();
    for (u32 id = 0; id < count_; ++id) {
      if (may_join_[id] && scatter_of_[id] != NONE && (would_force_a_store(id) || would_force_a_copy(id))) {
        may_join_[id] = false;
        scatter_of_[id] = NONE;
      }
    }
    assign();
    drop_oversized(limits);
    return std::move(scatter_of_);
  }

 private:
  /// A value joins a scatter if all its readers are in that scatter's loop, and read it by position.
  void assign() {
    scatter_of_.assign(count_, NONE);
    std::vector<bool> has_reader(count_);
    for (u32 id = count_; id-- > 0;) {
      if (program_[id].kind == Kind::SCATTER) scatter_of_[id] = id;
      for (const Operand &operand : program_[id].operands) {
        if (!operand.is_value() || !may_join_[operand.id]) continue;
        const u32 wanted = reads_by_position(program_, program_[id], operand) ? scatter_of_[id] : NONE;
        const bool others_agree = !has_reader[operand.id] || scatter_of_[operand.id] == wanted;
        scatter_of_[operand.id] = others_agree ? wanted : NONE;
        has_reader[operand.id] = true;
      }
    }
  }

  /// Whether an input from outside the scatter's loop could otherwise have stayed in the registers of its own kernel.
  bool would_force_a_store(u32 id) const {
    return std::ranges::any_of(program_[id].operands, [&](const Operand &operand) {
      if (!operand.is_value() || !reads_by_position(program_, program_[id], operand)) return false;
      const Instruction &input = program_[operand.id];
      const bool has_loop = is_elementwise(input) || input.kind == Kind::REDUCE || input.kind == Kind::PRODUCT;
      const bool is_stored_anyway = input.kept || last_reader_[operand.id] > scatter_of_[id];
      return has_loop && !is_stored_anyway && scatter_of_[operand.id] != scatter_of_[id];
    });
  }

  /// Whether it reads the array that the scatter updates in a few places. The scatter could then not take that memory.
  bool would_force_a_copy(u32 id) const {
    const Instruction &scatter = program_[scatter_of_[id]];
    const Operand &base = program_[scatter.operands[0].id].operands[0];
    const auto is_base = [&](const Operand &operand) { return operand.is_value() && operand.id == base.id; };
    return base.is_value() && scatter.size > program_[id].size && std::ranges::any_of(program_[id].operands, is_base);
  }

  /// Leaves a scatter alone if its loop would exceed the limits of a kernel.
  void drop_oversized(const Limits &limits) {
    std::vector<u32> terms(count_), accesses(count_);
    for (u32 id = 0; id < count_; ++id) {
      const u32 scatter = scatter_of_[id];
      if (scatter == NONE) continue;
      ++terms[scatter];
      for_each_input(program_[id], [&](u32 input) { accesses[scatter] += scatter_of_[input] != scatter; });
    }
    for (u32 id = 0; id < count_; ++id) {
      const u32 scatter = scatter_of_[id];
      const bool is_input = scatter != NONE && scatter != id;
      if (is_input && (terms[scatter] > limits.terms || accesses[scatter] > limits.accesses)) scatter_of_[id] = NONE;
    }
  }

  const Program &program_;
  const u32 count_;
  std::vector<u32> last_reader_, scatter_of_;
  std::vector<bool> may_join_;
};

}  // namespace

std::vector<u32> fuse_scatters(const Lowered &lowered, const Limits &limits) {
  const bool has_scatter = std::ranges::count(lowered.program, Kind::SCATTER, &Instruction::kind) > 0;
  return has_scatter ? ScatterFusion(lowered).run(limits) : std::vector<u32>(lowered.program.size(), NONE);
}

}  // namespace primitiv::plan
