// A program is its source, and so is its cubin.
#include <cstdlib>
#include <cstring>
#include <string>
#include <thread>

namespace {

constexpr int COMPILATION_FAILED = 6;

std::string &source_of(void *program) { return *static_cast<std::string *>(program); }

template <typename Value>
int give(Value *to, Value value) {
  *to = value;
  return 0;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

int nvrtcVersion(int *major, int *minor) { return give(major, 11) + give(minor, 8); }
int nvrtcGetNumSupportedArchs(int *count) { return give(count, 1); }
int nvrtcGetSupportedArchs(int *targets) { return give(targets, 75); }

int nvrtcCreateProgram(void **program, const char *source, const char *, int, const char *const *,
                       const char *const *) {
  return give<void *>(program, new std::string(source));
}
int nvrtcDestroyProgram(void **program) {
  delete &source_of(*program);
  return 0;
}
int nvrtcCompileProgram(void *program, int, const char *const *) {
  if (const char *seconds = std::getenv("MOCK_NVRTC_BUSY_SECONDS")) {
    static const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(std::stoi(seconds));
    std::this_thread::sleep_until(end);
  }
  const char *refused = std::getenv("MOCK_NVRTC_REFUSED_TEXT");
  std::string &source = source_of(program);
  const std::size_t fault = source.find(refused != nullptr ? refused : "#error");
  if (fault == std::string::npos) return 0;
  source = source.substr(fault, source.find('\n', fault) - fault);  // The log.
  return COMPILATION_FAILED;
}

int nvrtcGetCUBINSize(void *program, std::size_t *size) { return give(size, source_of(program).size() + 1); }
int nvrtcGetCUBIN(void *program, char *bytes) {
  std::memcpy(bytes, source_of(program).c_str(), source_of(program).size() + 1);
  return 0;
}
int nvrtcGetProgramLogSize(void *program, std::size_t *size) { return nvrtcGetCUBINSize(program, size); }
int nvrtcGetProgramLog(void *program, char *text) { return nvrtcGetCUBIN(program, text); }
}
// NOLINTEND(readability-identifier-naming)
