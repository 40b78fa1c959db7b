// A copy of the caller's batches runs ahead and queues a task for each image. If the caller's next batch is not the one
// that was prefetched, as after loading a run, the queue starts again from there.
#include "primitiv/data/image_loader.h"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "primitiv/data/image_check.h"
#include "primitiv/devices/allowance.h"

namespace primitiv::data {
namespace {

using u32 = std::uint32_t;

constexpr u32 MOST_THREADS = 1024;
constexpr std::size_t BATCHES_AHEAD = 3, IMAGES_AHEAD_PER_THREAD = 4;

struct Outcome {
  Image image;
  std::exception_ptr failure;
  bool is_damaged = false;  ///< The failure is the file's, and not the transform's.
};

/// One batch that is being decoded.
struct Job {
  explicit Job(nn::Batches &batches)
      : seed(batches.seed().value_or(0)), epoch(batches.position() / batches.per_epoch()), ids(batches.next()) {}
  bool is_same_as(const Job &other) const { return seed == other.seed && epoch == other.epoch && ids == other.ids; }

  u32 seed, epoch;
  std::vector<u32> ids;
  std::vector<Outcome> outcomes = std::vector<Outcome>(ids.size());
  std::size_t begun = 0, done = 0;
};

void check_counts(const ImageFiles &files, const nn::Batches &batches) {
  PRIMITIV_REQUIRE(files.paths.size() == batches.samples() && files.labels.size() == batches.samples(),
                   "ImageLoader: the paths, labels and samples of the batches must be as many, got {}, {} and {}",
                   files.paths.size(), files.labels.size(), batches.samples());
}

}  // namespace

class ImageLoader::State {
 public:
  State(ImageFiles files, nn::Batches &batches, LoaderOptions options)
      : files_(std::move(files)), options_(std::move(options)), batches_(batches), ahead_(batches) {}

  ~State() {
    {
      const std::lock_guard lock(mutex_);
      stops_ = true;
    }
    has_work_.notify_all();
    for (std::thread &thread : threads_) thread.join();
  }

  void start(u32 threads) {
    try {
      while (threads_.size() < threads) threads_.emplace_back([this] { work(); });
    } catch (const std::system_error &error) {
      PRIMITIV_FAIL("ImageLoader: cannot start {} threads: {}", threads, error.what());
    }
  }

  ImageBatch next() {
    const std::uint64_t position = batches_.position();
    try {
      return gather(*finished_job(position));
    } catch (...) {
      batches_.set_position(position);
      throw;
    }
  }

  std::map<std::string, std::string> skipped;

 private:
  std::shared_ptr<Job> finished_job(std::uint64_t position) {
    check_counts(files_, batches_);
    const Job wanted(batches_);
    std::unique_lock lock(mutex_);
    if (jobs_.empty() || !jobs_.front()->is_same_as(wanted)) {
      jobs_.clear();
      ahead_ = batches_;
      ahead_.set_position(position);
    }
    const std::size_t depth =
        BATCHES_AHEAD + IMAGES_AHEAD_PER_THREAD * threads_.size() * ahead_.per_epoch() / ahead_.samples();
    while (jobs_.size() < depth) jobs_.push_back(std::make_shared<Job>(ahead_));
    has_work_.notify_all();
    std::shared_ptr<Job> job = jobs_.front();
    has_finished_.wait(lock, [&] { return job->done == job->ids.size(); });
    jobs_.pop_front();
    return job;
  }

  void work() {
    std::unique_lock lock(mutex_);
    while (!stops_) {
      const auto open = std::ranges::find_if(jobs_, [](const auto &job) { return job->begun < job->ids.size(); });
      if (open == jobs_.end()) {
        has_work_.wait(lock);
        continue;
      }
      // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): the job may leave the list while it is unlocked.
      const std::shared_ptr<Job> job = *open;
      const std::size_t i = job->begun++;
      lock.unlock();
      job->outcomes[i] = load(job->ids[i], Random(job->seed, job->epoch, job->ids[i]));
      lock.lock();
      if (++job->done == job->ids.size()) has_finished_.notify_one();
    }
  }

  Outcome load(u32 id, Random random) const {
    Outcome outcome;
    try {
      outcome.image = read_image(files_.paths[id], options_.image);
      if (options_.transform) outcome.image = options_.transform(outcome.image, random);
    } catch (...) {
      outcome.failure = std::current_exception();
      outcome.is_damaged = outcome.image.pixels.empty();
    }
    return outcome;
  }

  ImageBatch gather(const Job &job) {
    ImageBatch batch;
    for (std::size_t i = 0; i < job.ids.size(); ++i) {
      const std::string &path = files_.paths[job.ids[i]];
      const Outcome &outcome = job.outcomes[i];
      if (outcome.failure) {
        report(path, outcome);
        continue;
      }
      check_image("ImageLoader::next", outcome.image);
      const Shape shape = outcome.image.shape();
      PRIMITIV_REQUIRE(batch.labels.empty() || shape.has_same_dims(batch.shape),
                       "ImageLoader::next: a batch needs images of one size, but \"{}\" gives {} after {}; resize them "
                       "in a transform",
                       path, shape.to_string(), batch.shape.to_string());
      batch.labels.push_back(files_.labels[job.ids[i]]);
      batch.shape = shape.resize_batch(batch.labels.size());
      batch.pixels.reserve(outcome.image.pixels.size() * job.ids.size());
      batch.pixels.insert(batch.pixels.end(), outcome.image.pixels.begin(), outcome.image.pixels.end());
    }
    return batch;
  }

  /// Notes a file as skipped, or throws its failure.
  void report(const std::string &path, const Outcome &outcome) {
    try {
      std::rethrow_exception(outcome.failure);
    } catch (const Error &error) {
      PRIMITIV_REQUIRE(outcome.is_damaged, "ImageLoader::next: the transform of \"{}\" failed: {}", path,
                       detail::message_of(error));
      if (!options_.skip_damaged) throw;
      skipped[path] = detail::message_of(error);
    }
  }

  const ImageFiles files_;
  const LoaderOptions options_;
  nn::Batches &batches_;
  nn::Batches ahead_;
  std::mutex mutex_;
  std::condition_variable has_work_, has_finished_;
  std::deque<std::shared_ptr<Job>> jobs_;
  bool stops_ = false;
  std::vector<std::thread> threads_;
};

ImageLoader::ImageLoader(ImageFiles files, nn::Batches &batches, LoaderOptions options) {
  check_counts(files, batches);
  check_options("ImageLoader", options.image);
  PRIMITIV_REQUIRE(options.threads <= MOST_THREADS, "ImageLoader: there may be at most {} threads, got {}",
                   MOST_THREADS, options.threads);
  const u32 threads = options.threads > 0 ? options.threads : std::max(cpu::usable_cores(), 1U);
  state_ = std::make_unique<State>(std::move(files), batches, std::move(options));
  state_->start(threads);
}

ImageLoader::~ImageLoader() = default;

ImageBatch ImageLoader::next() { return state_->next(); }

const std::map<std::string, std::string> &ImageLoader::skipped() const { return state_->skipped; }

}  // namespace primitiv::data
