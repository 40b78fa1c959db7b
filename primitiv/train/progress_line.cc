#include "primitiv/train/progress_line.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdlib>
#include <utility>

#include "primitiv/base/printable.h"
#include "primitiv/train/progress_text.h"

namespace primitiv::nn {

namespace {

using Clock = std::chrono::steady_clock;

constexpr double TERMINAL_INTERVAL = 0.2, PLAIN_INTERVAL = 30;
/// The rate forgets with this time constant, in seconds, so that compiling the first kernels soon stops counting.
constexpr double RATE_MEMORY = 10;
constexpr const char *ERASE_REST_OF_LINE = "\x1b[K";

bool is_terminal(std::FILE *stream) {
  const char *kind = std::getenv("TERM");
  return stream != nullptr && isatty(fileno(stream)) != 0 && (kind == nullptr || std::string_view(kind) != "dumb");
}

/// A line that wraps could not be drawn over. No character takes more columns than bytes.
void fit_to_terminal(std::string &line, std::FILE *stream) {
  winsize window = {};
  std::size_t size = ioctl(fileno(stream), TIOCGWINSZ, &window) == 0 && window.ws_col > 0 ? window.ws_col - 1 : 79;
  if (line.size() <= size) return;
  while (size > 0 && (line[size] & 0xc0) == 0x80) --size;
  line.resize(size);
}

std::string clock_text(double seconds) {
  const auto whole = static_cast<std::uint64_t>(std::ceil(std::min(seconds, 1e9)));
  if (whole < 3600) return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

std::string three_digits(double number) {
  return fmt::format("{:.{}f}", number, number < 10 ? 2 : number < 100 ? 1 : 0);
}

}  // namespace

std::string progress_text(const std::string &unit, std::uint64_t done, std::uint64_t total, double rate) {
  std::string text = fmt::format("{} {}", unit, done);
  if (total > 0) text += fmt::format("/{}  {}%", total, std::floor(100.0 * done / total));
  if (!(rate > 0) || !std::isfinite(rate)) return text;
  text += rate >= 1 ? fmt::format("  {} {}/s", three_digits(rate), unit)
                    : fmt::format("  {} s/{}", three_digits(1 / rate), unit);
  if (done < total) text += fmt::format("  {} left", clock_text((total - done) / rate));
  return text;
}

struct ProgressLine::State {
  ProgressOptions options;
  std::uint64_t total, last_done;
  bool redraws;
  bool is_drawn = false;
  Clock::time_point last_time = Clock::now();
  double recent_count = 0, recent_seconds = 0;
};

ProgressLine::ProgressLine(std::uint64_t total, std::uint64_t done, const ProgressOptions &options)
    : state_(std::make_unique<State>(State{options, total, done, is_terminal(options.stream)})) {
  if (!(options.interval >= 0)) state_->options.interval = state_->redraws ? TERMINAL_INTERVAL : PLAIN_INTERVAL;
}

ProgressLine::~ProgressLine() { clear(); }

void ProgressLine::update(std::uint64_t done, const std::function<std::string()> &status) {
  State &s = *state_;
  if (s.options.stream == nullptr ||
      std::chrono::duration<double>(Clock::now() - s.last_time).count() < s.options.interval)
    return;
  // The status may wait for the device, and that time belongs to the steps that are counted now.
  const std::string ending = status ? status() : "";
  const Clock::time_point now = Clock::now();
  const double seconds = std::chrono::duration<double>(now - std::exchange(s.last_time, now)).count();
  const double fading = std::exp(-seconds / RATE_MEMORY);
  s.recent_count = fading * s.recent_count + (done > s.last_done ? done - s.last_done : 0);
  s.recent_seconds = fading * s.recent_seconds + seconds;
  s.last_done = done;

  std::string line = progress_text(s.options.unit, done, s.total, s.recent_count / s.recent_seconds);
  if (!ending.empty()) line += "  " + ending;
  std::ranges::replace_if(
      line, [](char c) { return c == '\n' || c == '\t'; }, ' ');
  line = detail::printable(line);
  if (s.redraws) fit_to_terminal(line, s.options.stream);
  std::fputs((s.redraws ? '\r' + line + ERASE_REST_OF_LINE : line + '\n').c_str(), s.options.stream);
  std::fflush(s.options.stream);
  s.is_drawn = s.redraws;
}

void ProgressLine::clear() {
  if (!std::exchange(state_->is_drawn, false)) return;
  std::fprintf(state_->options.stream, "\r%s", ERASE_REST_OF_LINE);
  std::fflush(state_->options.stream);
}

}  // namespace primitiv::nn
