// Writes a release's fixtures. Build it against that release, and run it in test/fixtures/release-VERSION.
#include "../stored_run.h"

int main() try {
  primitiv::devices::Naive device(1);
  primitiv::Device::set_default(device);
  for (const std::string &kind : primitiv::test::STORED_OPTIMIZERS) {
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
