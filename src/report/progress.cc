#include "report/progress.h"

#include <fmt/core.h>

namespace plumb {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kFirstDelay{300};
constexpr std::chrono::milliseconds kInterval{100};
constexpr const char* kEraseLine = "\r\x1b[K";

}  // namespace

Progress::Progress(std::FILE* stream)
    : stream_(stream), traits_(detect_terminal(stream)), next_update_(Clock::now() + kFirstDelay) {}

void Progress::update(std::string_view activity, size_t done, size_t total) {
  if (!traits_.interactive || Clock::now() < next_update_) {
    return;
  }
  next_update_ = Clock::now() + kInterval;

  const std::string count = total > 0 ? fmt::format(" {}/{}", done, total) : "";
  // Truncate, since a wrapped line cannot be erased. The second `printable` cleans up a UTF-8
  // character that the cut has split.
  const size_t room = traits_.width - std::min(traits_.width, count.size() + 12);
  const std::string shortened = printable(printable(activity).substr(0, room));
  std::fputs((kEraseLine + shortened + count).c_str(), stream_);
  std::fflush(stream_);
  is_shown_ = true;
}

void Progress::clear() {
  if (is_shown_) {
    std::fputs(kEraseLine, stream_);
    std::fflush(stream_);
    is_shown_ = false;
  }
}

}  // namespace plumb
