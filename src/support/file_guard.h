#pragma once

#include <span>
#include <string>
#include <string_view>
#include <unordered_map>

namespace plumb {

/// A key that is the same for all paths to one file, through links or otherwise, whether or not it
/// exists yet. Empty for a folder, device or pipe, which a write cannot replace.
std::string place_of(const std::string& path);

/// Keeps one job from writing over a file that it reads, or writing two results to one file. It is
/// told of each file before anything is written there, in any order, and fails on a clash.
class FileGuard {
 public:
  void will_read(const std::string& path);
  void will_read(std::span<const std::string> paths);

  /// `writer` is what a message calls the source of the name, such as "-o".
  void will_write(const std::string& path, std::string_view writer);

  /// Whether the guard has failed over this file.
  bool has_refused(const std::string& path) const;

 private:
  struct Use {
    std::string writer;  ///< Empty for a file that is read.
    bool is_refused = false;
  };

  void claim(const std::string& path, std::string_view writer);

  std::unordered_map<std::string, Use> uses_;  // by place
};

}  // namespace plumb
