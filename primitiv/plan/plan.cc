// Runs the planner's passes in order, and prints programs and plans for people.
#include "primitiv/plan/plan.h"

#include <fmt/format.h>

#include "primitiv/plan/passes.h"
#include "primitiv/plan/verify.h"

namespace primitiv::plan {
namespace {

std::string suffix(Type type) { return is_narrow(type) ? fmt::format(" {}", name_of(type)) : ""; }

char letter(const Matrix &matrix) { return matrix.transposed != 0 ? 'T' : 'N'; }

std::string describe(const View &view) {
  std::string text = fmt::format("[{}", view.offset);
  for (u32 i = 0; i < view.rank; ++i) {
    text += fmt::format(" {}:{}", view.axes[i].size, static_cast<i32>(view.axes[i].stride));
  }
  return text + "]";
}

std::string describe(u32 slot, const View &view, Type type) {
  return fmt::format("s{}{}{}", slot, suffix(type), describe(view));
}

std::string describe(const Operand &operand) {
  if (operand.source == Operand::Source::CONSTANT) return fmt::format("argument {}", operand.id);
  return (operand.is_value() ? fmt::format("v{}", operand.id) : "position") + describe(operand.view);
}

std::string describe(const Term &term) {
  std::string text;
  switch (term.kind) {
    case Term::Kind::LOAD:
    case Term::Kind::GATHER: text = describe(term.slot, term.view, term.type); break;
    case Term::Kind::CONSTANT: text = fmt::format("argument {}", term.argument); break;
    case Term::Kind::POSITION: text = "position"; break;
    case Term::Kind::RANDOM: text = "random"; break;
    case Term::Kind::PRODUCT: text = "product"; break;
    case Term::Kind::APPLY: text = info(term.op).name; break;
    case Term::Kind::REDUCE: text = fmt::format("reduce {}", info(term.op).name); break;
  }
  for (const u32 input : term.inputs) {
    if (input != NONE) text += fmt::format(" t{}", input);
  }
  return text;
}

std::string describe(const Loop &loop) {
  std::string text;
  for (std::size_t t = 0; t < loop.terms.size(); ++t) text += fmt::format("  t{} = {}\n", t, describe(loop.terms[t]));
  for (const Store &store : loop.stores) {
    text += fmt::format("  {} {} t{}\n", describe(store.slot, store.view, store.type),
                        store.op == Op::COPY  ? "="
                        : store.op == Op::ADD ? "+="
                                              : "max=",
                        store.term);
  }
  return text;
}

std::string describe_output(const Array &result) {
  const std::string target = describe(result.slot, View::dense(result.size, result.offset), result.type);
  return fmt::format("  t0 = output\n  {} = t0\n", target);
}

std::string kind_and_sizes(const Loop &loop) {
  if (!loop.rows) return fmt::format("map {}", loop.size);
  return fmt::format("rows {}x{}x{}", loop.rows->inner, loop.rows->length, loop.rows->outer);
}

std::string kind_and_sizes(const ProductStep &step) {
  constexpr const char *FORMS[] = {"product",        "convolution", "kernel gradient",    "kernel gradient",
                                   "convolution",    "depthwise",   "depthwise gradient", "ragged product",
                                   "ragged product", "product"};
  const Product &p = step.product;
  return fmt::format("{} {}x{}x{} {}{} x{}{}{}", FORMS[static_cast<u32>(p.form)], p.m, p.n, p.k, letter(p.a),
                     letter(p.b), p.batch_count(), suffix(step.a_type), suffix(step.b_type));
}

std::string kind_and_sizes(const AttentionStep &step) {
  const Attention &a = step.sizes;
  return fmt::format("attention{} {}x{}x{} x{}{}", a.is_gradient ? " gradient" : "", a.queries, a.most_keys,
                     a.key_width, a.heads * a.batch, suffix(a.type));
}

std::string kind_and_sizes(const SortStep &step) {
  return fmt::format("sort {}x{}", step.sorting.length, step.sorting.rows);
}

Plan run_passes(Program program, const Limits &limits) {
  const Lowered lowered = lower(std::move(program), limits);
  std::vector<Draft> drafts = draft_steps(lowered, fuse(lowered, limits));
  const std::vector<u32> order = schedule(drafts, limits);
  return assign_buffers(lowered, std::move(drafts), order, limits);
}

}  // namespace

Plan make_plan(Program program, const Limits &limits) {
  if (!verifies_plans()) return run_passes(std::move(program), limits);
  Plan plan = run_passes(program, limits);
  verify(plan, program, limits);
  return plan;
}

std::string title(const Step &step) {
  return step.visit([](const auto &work) { return kind_and_sizes(work); }) + ": " + step.name;
}

std::string describe(const Program &program) {
  constexpr const char *KINDS[] = {"input",   "host",     "random",  "map",       "gather", "reduce",
                                   "scatter", "assemble", "product", "attention", "sort"};
  std::string text;
  for (std::size_t id = 0; id < program.size(); ++id) {
    const Instruction &instruction = program[id];
    text += fmt::format("v{}{} = {}", id, suffix(instruction.type), KINDS[static_cast<u32>(instruction.kind)]);
    if (instruction.kind == Kind::MAP || instruction.kind == Kind::REDUCE)
      text += fmt::format(" {}", info(instruction.op).name);
    for (const Operand &operand : instruction.operands) text += " " + describe(operand);
    text += fmt::format(", size {}{}\n", instruction.size, instruction.kept ? ", kept" : "");
  }
  return text;
}

std::string describe(const Plan &plan) {
  std::string text;
  for (const Step &step : plan.steps) {
    text += fmt::format("{}{}\n", step.joins_previous ? "with " : "", title(step));
    text += step.visit([](const Loop &loop) { return describe(loop); },
                       [](const ProductStep &product) { return describe(product.epilogue); },
                       [](const AttentionStep &attention) { return describe_output(attention.result); },
                       [](const SortStep &sort) { return describe_output(sort.result); });
  }
  return text;
}

std::string describe(const Dependencies &dependencies) {
  const auto name_of_node = [&](u32 node) {
    const u32 step = dependencies.nodes[node].step;
    return step == NONE ? fmt::format("barrier {}", node) : fmt::format("step {}", step);
  };
  std::string text;
  for (u32 node = 0; node < dependencies.nodes.size(); ++node) {
    text += name_of_node(node);
    const char *separator = " after ";
    for (const u32 earlier : dependencies.predecessors(node))
      text += std::exchange(separator, ", ") + name_of_node(earlier);
    text += '\n';
  }
  return text;
}

}  // namespace primitiv::plan
