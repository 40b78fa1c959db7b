// The backend of the Naive device, which interprets a program without planning it.
#include "primitiv/devices/naive/device.h"

#include <list>

#include "primitiv/base/require.h"
#include "primitiv/devices/host_backend.h"
#include "primitiv/devices/naive/interpreter.h"
#include "primitiv/runtime/runtime.h"

namespace primitiv::devices {
namespace {

using namespace plan;

/// A slot for each input and each result, and no steps.
Plan slots_of(const Program &program) {
  Plan plan;
  plan.slots.push_back({Slot::Kind::HOST});
  for (u32 id = 0; id < program.size(); ++id) {
    if (program[id].kind == Instruction::Kind::INPUT) {
      plan.slots.push_back({Slot::Kind::INPUT, id});
    } else if (program[id].kept) {
      plan.results.push_back({id, {static_cast<u32>(plan.slots.size()), 0}});
      plan.slots.push_back({Slot::Kind::OUTPUT, id, cells_for(program[id].type, program[id].size)});
    }
  }
  return plan;
}

class NaiveExecutable final : public Executable {
 public:
  NaiveExecutable(Program program, Backend &backend)
      : Executable(slots_of(program)), program_(std::move(program)), backend_(backend) {}

  bool preserves_inputs_on_failure() const override { return true; }

  /// Temporaries come from the host's heap, not from the pool. Whether they fit is asked before any work.
  u32 run(const Bindings &bindings) override {
    constexpr std::size_t WORTH_ASKING = 1 << 22;
    for (bool retried = false;; retried = true) {
      try {
        naive::Interpreter<float> interpreter(program_, bindings.arguments);
        const std::size_t peak = interpreter.peak_elements();
        if (peak > WORTH_ASKING && backend_.allocate(peak) == nullptr) throw std::bad_alloc();
        return interpret(interpreter, bindings);
      } catch (const std::bad_alloc &) {
        const std::size_t largest = std::ranges::max_element(program_, {}, &Instruction::size)->size;
        PRIMITIV_REQUIRE(!retried, "out of memory: Naive cannot allocate its temporaries, of up to {} bytes each",
                         largest * sizeof(float));
        backend_.release_idle();
      }
    }
  }

 private:
  u32 interpret(naive::Interpreter<float> &interpreter, const Bindings &bindings) const {
    const std::vector<float *> starts = HostBackend::pointers(bindings);
    std::vector<const float *> given(program_.size(), starts[0]);
    for (u32 slot = 0; slot < plan.slots.size(); ++slot) {
      if (plan.slots[slot].kind == Slot::Kind::INPUT) given[plan.slots[slot].value] = starts[slot];
    }
    std::list<std::vector<float>> widened;
    const u32 executed = interpreter.run([&](u32 id) -> const float * {
      const Instruction &input = program_[id];
      if (!is_narrow(input.type)) return given[id] + input.argument;
      widen(input.type, given[id], input.argument, widened.emplace_back(input.size));
      return widened.back().data();
    });
    for (const Result &result : plan.results) {
      narrow(program_[result.value].type, interpreter.result(result.value), starts[result.address.slot]);
    }
    return executed;
  }

  Program program_;
  Backend &backend_;
};

class NaiveBackend final : public HostBackend {
 public:
  std::string description() const override { return "Naive (the reference, on one CPU thread)"; }
  bool supports_sort() const override { return true; }
  bool wants_batches() const override { return false; }

  std::unique_ptr<Executable> prepare(Program program) override {
    return std::make_unique<NaiveExecutable>(std::move(program), *this);
  }
};

}  // namespace

Naive::Naive() : Device(make_runtime(std::make_unique<NaiveBackend>())) {}

}  // namespace primitiv::devices
