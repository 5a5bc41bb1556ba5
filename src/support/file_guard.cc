#include "support/file_guard.h"

#include <sys/stat.h>

#include <filesystem>

#include "support/error.h"

namespace plumb {
namespace {

/// Where the path will lead. Folders are made as they are needed, so new/../model is the model.
std::filesystem::path once_folders_exist(const std::string& path) {
  std::error_code ignored;
  std::filesystem::path resolved;
  for (const std::filesystem::path& part : std::filesystem::absolute(path, ignored)) {
    resolved = std::filesystem::weakly_canonical(resolved / part, ignored);
  }
  return resolved;
}

}  // namespace

std::string place_of(const std::string& path) {
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0) {
    std::string resolved = once_folders_exist(path);
    if (::stat(resolved.c_str(), &status) != 0) {
      return resolved;
    }
  }
  return S_ISREG(status.st_mode) ? fmt::format("{}:{}", status.st_dev, status.st_ino) : "";
}

void FileGuard::will_read(const std::string& path) {
  // Its reader says best that a file is missing.
  if (std::error_code ignored; std::filesystem::exists(path, ignored)) {
    claim(path, "");
  }
}

void FileGuard::will_read(std::span<const std::string> paths) {
  for (const std::string& path : paths) {
    will_read(path);
  }
}

void FileGuard::will_write(const std::string& path, std::string_view writer) {
  claim(path, writer);
}

bool FileGuard::has_refused(const std::string& path) const {
  const auto found = uses_.find(place_of(path));
  return found != uses_.end() && found->second.is_refused;
}

void FileGuard::claim(const std::string& path, std::string_view writer) {
  std::string place = place_of(path);
  if (place.empty()) {
    return;
  }
  Use& use = uses_.try_emplace(std::move(place), Use{std::string(writer)}).first->second;
  if (use.writer == writer) {
    return;
  }
  use.is_refused = true;
  if (use.writer.empty() || writer.empty()) {
    fail(ErrorKind::Usage, "{}{} would overwrite {}, which is being read; choose another name",
         use.writer, writer, path);
  }
  fail(ErrorKind::Usage, "{} and {} both name {}; give each a file of its own", writer, use.writer,
       path);
}

}  // namespace plumb
