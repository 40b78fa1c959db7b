#include "primitiv/plan/plan.h"

#include <fmt/format.h>

#include "primitiv/plan/passes.h"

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

}  // namespace

Plan make_plan(Program program, const Limits &limits) {
  const Lowered lowered = lower(std::move(program), limits);
  return place(lowered, schedule(draft_steps(lowered, fuse(lowered, limits)), limits), limits);
}

std::string title(const Step &step) {
  if (step.attention) {
    const Attention &a = step.attention->sizes;
    return fmt::format("attention{} {}x{}x{} x{}{}: {}", a.is_gradient ? " gradient" : "", a.queries, a.most_keys,
                       a.key_width, a.heads * a.batch, suffix(a.type), step.name);
  }
  if (const auto &s = step.sorting) return fmt::format("sort {}x{}: {}", s->length, s->rows, step.name);
  if (const auto &p = step.product) {
    const char *forms[] = {"product",     "convolution", "kernel gradient",   "kernel gradient",
                           "convolution", "depthwise",   "depthwise gradient"};
    return fmt::format("{} {}x{}x{} {}{} x{}{}{}: {}", forms[static_cast<u32>(p->form)], p->m, p->n, p->k, letter(p->a),
                       letter(p->b), p->batch_count(), suffix(step.a_type), suffix(step.b_type), step.name);
  }
  if (const auto &rows = step.loop.rows) {
    return fmt::format("rows {}x{}x{}: {}", rows->inner, rows->length, rows->outer, step.name);
  }
  return fmt::format("map {}: {}", step.loop.size, step.name);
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
    for (std::size_t t = 0; t < step.loop.terms.size(); ++t) {
      text += fmt::format("  t{} = {}\n", t, describe(step.loop.terms[t]));
    }
    for (const Store &store : step.loop.stores) {
      text += fmt::format("  {} {} t{}\n", describe(store.slot, store.view, store.type),
                          store.index == NONE || store.replaces ? "=" : "+=", store.term);
    }
  }
  return text;
}

}  // namespace primitiv::plan
