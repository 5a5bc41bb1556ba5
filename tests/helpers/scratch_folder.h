#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <string>

#include "support/files.h"

namespace plumb::testing {

/// A new, empty folder that is removed with all that it holds.
class ScratchFolder {
 public:
  ScratchFolder() { EXPECT_NE(::mkdtemp(folder_.data()), nullptr); }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() { std::filesystem::remove_all(folder_); }

  std::string path(const std::string& name = "") const { return folder_ + "/" + name; }

  /// Returns the file's path.
  std::string write(const std::string& name, std::string_view content) const {
    write_file(path(name), content);
    return path(name);
  }

 private:
  std::string folder_ = ::testing::TempDir() + "plumb-XXXXXX";
};

}  // namespace plumb::testing
