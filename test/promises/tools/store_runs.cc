// Writes a release's fixtures, of the kinds named or else of each optimizer.
// Build it against that release, and run it in test/fixtures/release-VERSION.
#include "../stored_run.h"

int main(int argc, char **argv) try {
  primitiv::devices::Naive device(1);
  primitiv::Device::set_default(device);
  const std::vector<std::string> named(argv + 1, argv + argc);
  for (const std::string &kind : named.empty() ? primitiv::test::STORED_OPTIMIZERS : named) {
    primitiv::test::StoredRun training(kind);
    training.train_one_half();
    training.run.save(kind + ".run.safetensors");
    training.train_one_half();
    training.save(kind + ".end.safetensors", /*with_stats=*/false);
  }
} catch (const std::exception &error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
