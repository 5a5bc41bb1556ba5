#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "data/npz.h"
#include "support/file_guard.h"

namespace plumb {

/// Writes a dump's files into one folder, which is made if need be. Each is whole or absent.
class DumpWriter {
 public:
  DumpWriter(std::string folder, FileGuard& guard);

  /// A file of `text`, and then of the tensor's bytes if there is one.
  void write(const std::string& name, std::string_view text, const Tensor& elements = {});

  /// The folder's other files, which an earlier run has left.
  std::vector<std::string> stale_files() const;

 private:
  std::string folder_;
  FileGuard& guard_;
  std::set<std::string> written_;
};

/// Writes one sample's tensors as FOLDER/SAMPLE/0007_conv1.npy. Returns the stale files there.
std::vector<std::string> write_npy_dump(const std::string& folder, const std::string& sample,
                                        const NamedTensors& tensors, FileGuard& guard);

}  // namespace plumb
