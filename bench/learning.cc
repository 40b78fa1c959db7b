#include "bench/learning.h"

#include <filesystem>

#include "bench/models/gpt2.h"
#include "bench/report.h"

namespace bench {

using namespace primitiv;

void run_learning(const TrainingOptions &options, const LearningOptions &learning) {
  constexpr u32 WARMING_UPDATES = 30;
  const io::Array batches = io::read_npy(learning.folder + "/ids.npy");
  if (batches.shape.size() != 3 || batches.shape[0] < learning.steps)
    PRIMITIV_THROW_ERROR("ids.npy must hold a matrix of ids for each of " << learning.steps << " steps");
  const std::vector<u32> ids = batches.to_ids();
  const std::size_t batch = batches.shape[1], length = batches.shape[2] - 1;

  const std::unique_ptr<Device> device = open(options.device, options.precision);
  device->set_deterministic(learning.deterministic);
  Gpt2 model(options.sizes.width > 0 ? options.sizes.width : Gpt2::WIDTH, static_cast<u32>(length));
  nn::load_pytorch(model, learning.folder);
  optimizers::AdamW optimizer(3e-4f);
  optimizer.add(model);
  optimizer.set_schedule(optimizers::warmup_schedule(WARMING_UPDATES));
  optimizer.set_gradient_clipping(1);
  nn::Run run(model, optimizer);
  if (std::filesystem::exists(learning.run)) run.load(learning.run);

  Graph graph;
  Graph::set_default(graph);
  std::vector<double> &losses = run.history["loss"];
  while (losses.size() < learning.steps) {
    std::vector<u32> inputs, targets;
    for (std::size_t sample = 0; sample < batch; ++sample) {
      const u32 *first = &ids[(losses.size() * batch + sample) * (length + 1)];
      inputs.insert(inputs.end(), first, first + length);
      targets.insert(targets.end(), first + 1, first + length + 1);
    }
    const Node loss = functions::sequence_cross_entropy(model.logits(inputs, options.recompute), targets);
    optimizer.reset_gradients();
    loss.backward();
    optimizer.update();
    losses.push_back(loss.to_float());
    graph.clear();
  }
  if (!learning.run.empty()) run.save(learning.run);
  print({{"workload", "learning"}, {"device", device->description()}, {"losses", losses}});
}

}  // namespace bench
