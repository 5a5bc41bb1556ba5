#include "support/limits.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>

#include "support/error.h"
#include "support/text.h"

namespace plumb {
namespace {

int64_t find_machine_memory() {
  int64_t least = int64_t{::sysconf(_SC_PHYS_PAGES)} * ::sysconf(_SC_PAGESIZE);
  for (const char* path :
       {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
    if (int64_t bytes = 0; std::ifstream(path) >> bytes) {
      least = std::min(least, bytes);
    }
  }
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
    if (rlimit limit{}; ::getrlimit(resource, &limit) == 0) {
      least = static_cast<int64_t>(std::min(static_cast<rlim_t>(least), limit.rlim_cur));
    }
  }
  return least;
}

[[noreturn]] void fail_as_too_large(ErrorKind kind, std::string_view what, int64_t bytes,
                                    int64_t limit, std::string_view flag) {
  const bool look_alike = readable_size(bytes) == readable_size(limit);
  const auto size = [&](int64_t n) { return look_alike ? counted(n, "byte") : readable_size(n); };
  fail(kind, "{} would take {}, over the limit of {}; {} raises it", what, size(bytes), size(limit),
       flag);
}

}  // namespace

int64_t machine_memory() {
  static const int64_t bytes = find_machine_memory();
  return bytes;
}

void Limits::require_tensor(int64_t bytes, std::string_view what) const {
  if (bytes > tensor_bytes) {
    fail_as_too_large(ErrorKind::Limit, what, bytes, tensor_bytes, "<<max-tensor>>");
  }
  require_memory(bytes, what);
}

void Limits::require_memory(int64_t bytes, std::string_view what) const {
  if (bytes > memory_bytes) {
    fail_as_too_large(ErrorKind::Memory, what, bytes, memory_bytes, "<<max-memory>>");
  }
}

void Limits::require_nesting(int64_t depth, std::string_view what) const {
  if (depth > nesting) {
    fail(ErrorKind::Limit, "{} nest more than {} deep; <<max-nesting>> raises the limit", what,
         nesting);
  }
}

void Limits::require_iterations(int64_t count) const {
  if (count > iterations) {
    fail(ErrorKind::Limit, "it does not end within the limit of {}; <<max-iterations>> raises it",
         counted(iterations, "iteration"));
  }
}

std::string readable_size(int64_t bytes) {
  constexpr std::array<std::string_view, 6> kUnits = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  if (bytes < 1024) {
    return counted(bytes, "byte");
  }
  size_t unit = 0;
  double count = static_cast<double>(bytes) / 1024;
  for (; count >= 1024; count /= 1024) {
    ++unit;
  }
  return fmt::format("{} {}", readable(count), kUnits.at(unit));
}

}  // namespace plumb
