#include "engine/vulkan/cache_file.h"

#include <fmt/format.h>

#include <cstdlib>
#include <filesystem>

#include "support/error.h"
#include "support/files.h"

namespace plumb::vulkan {
namespace {

/// A driver's cache only grows, so beyond this it is started again.
constexpr size_t kLargestCache = size_t{256} << 20U;

std::string checksum_of(std::string_view data) {
  return fmt::format("{:016x}", std::hash<std::string_view>()(data));
}

std::filesystem::path cache_folder() {
  // NOLINTBEGIN(concurrency-mt-unsafe): plumb never sets a variable.
  const char* chosen = std::getenv("XDG_CACHE_HOME");
  const char* home = std::getenv("HOME");
  // NOLINTEND(concurrency-mt-unsafe)
  if (chosen != nullptr && *chosen == '/') {
    return chosen;
  }
  return home != nullptr && *home == '/' ? std::filesystem::path(home) / ".cache" : "";
}

}  // namespace

std::string cache_path(const Adapter& adapter) {
  const VkPhysicalDeviceProperties& device = adapter.properties;
  const std::string name = fmt::format("pipelines-{:x}-{:x}-{:02x}", device.vendorID,
                                       device.deviceID, fmt::join(device.pipelineCacheUUID, ""));
  const std::filesystem::path folder = cache_folder();
  return folder.empty() ? "" : folder / "plumb" / name;
}

std::string read_cache(const std::string& path) {
  try {
    const MappedFile file(path);
    const size_t start = checksum_of("").size();
    const std::string_view text = file.text();
    const bool is_sound = text.size() >= start && text.size() <= kLargestCache &&
                          text.starts_with(checksum_of(text.substr(start)));
    return is_sound ? std::string(text.substr(start)) : "";
  } catch (const Error&) {
    return "";
  }
}

void write_cache(const std::string& path, std::string_view data) {
  if (path.empty()) {
    return;
  }
  std::error_code ignored;
  std::filesystem::create_directories(std::filesystem::path(path).parent_path(), ignored);
  try {
    write_file(path, checksum_of(data).append(data));
  } catch (const Error&) {
    return;
  }
}

}  // namespace plumb::vulkan
