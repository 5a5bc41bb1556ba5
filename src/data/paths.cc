#include "data/paths.h"

#include <algorithm>
#include <filesystem>

#include "support/error.h"
#include "support/text.h"

namespace plumb {
namespace {

namespace fs = std::filesystem;

fs::file_status status_of(const std::string& path) {
  std::error_code ignored;
  // The system would read a path only as far as a NUL.
  return path.find('\0') == std::string::npos ? fs::status(path, ignored) : fs::file_status();
}

}  // namespace

bool path_exists(const std::string& path) {
  return fs::exists(status_of(path));
}

bool is_file(const std::string& path) {
  return fs::is_regular_file(status_of(path));
}

bool is_folder(const std::string& path) {
  return fs::is_directory(status_of(path));
}

std::string join_path(const std::string& folder, const std::string& name) {
  return (fs::path(folder) / name).string();
}

std::string folder_of(const std::string& path) {
  return fs::path(path).parent_path().string();
}

std::string name_of_path(const std::string& path) {
  std::error_code ignored;
  const fs::path whole = fs::absolute(path, ignored).lexically_normal();
  return (whole.has_filename() ? whole : whole.parent_path()).filename().string();
}

std::string stem_of(const std::string& path) {
  return fs::path(path).stem().string();
}

std::string extension_of(const std::string& path) {
  return lowercase(fs::path(path).extension().string());
}

std::vector<std::string> list_folder(const std::string& path) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(path, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    std::string name = entry->path().filename().string();
    if (!name.starts_with('.')) {
      names.push_back(std::move(name));
    }
  }
  if (error) {
    fail(ErrorKind::Io, "cannot read the folder {}: {}", path, error.message());
  }
  std::sort(names.begin(), names.end());
  return names;
}

void make_folder(const std::string& path) {
  if (path.empty() || is_folder(path)) {
    return;
  }
  std::error_code error;
  fs::create_directories(path, error);
  if (error) {
    fail(ErrorKind::Io, "cannot make the folder {}: {}", path,
         path_exists(path) ? "a file has that name" : error.message());
  }
}

}  // namespace plumb
