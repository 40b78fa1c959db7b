#include "primitiv/base/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <cstdlib>

#include "primitiv/base/printable.h"

namespace primitiv::logging {
namespace {

spdlog::logger *make_logger() {
  auto *logger = new spdlog::logger("primitiv", std::make_shared<spdlog::sinks::stderr_sink_mt>());
  logger->set_pattern("primitiv %l: %v");
  logger->set_level(spdlog::level::warn);
  const char *name = std::getenv("PRIMITIV_LOG");
  if (name == nullptr || *name == '\0') return logger;
  const auto level = spdlog::level::from_str(name);
  if (level == spdlog::level::off && std::string_view(name) != "off") {
    logger->warn("PRIMITIV_LOG must be trace, debug, info, warn, error or off, got '{}'", detail::printable(name));
  } else {
    logger->set_level(level);
  }
  return logger;
}

// Outside spdlog's registry, which belongs to the application, and never destroyed, so that destructors may log.
spdlog::logger &logger() {
  static spdlog::logger *const instance = make_logger();
  return *instance;
}

}  // namespace

bool enabled(Level level) { return logger().should_log(static_cast<spdlog::level::level_enum>(level)); }

void write(Level level, std::string_view message) {
  logger().log(static_cast<spdlog::level::level_enum>(level), detail::printable(message));
}

}  // namespace primitiv::logging
