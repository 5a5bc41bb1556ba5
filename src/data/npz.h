#pragma once

// NumPy's .npz format: a zip archive of .npy files.

#include <memory>
#include <string>
#include <vector>

#include "formats/onnx/tensor_proto.h"
#include "support/limits.h"

struct zip;

namespace plumb {

using NamedTensors = std::vector<NamedTensor>;

/// Reads arrays only when they are asked for, so a caption or pickled label beside them is no
/// obstacle.
class NpzReader {
 public:
  explicit NpzReader(std::string path, const Limits& limits = {});

  /// In the archive's order.
  const std::vector<std::string>& keys() const { return keys_; }

  /// The array whose key is `keys()[index]`.
  Tensor read(size_t index) const;

 private:
  std::string path_;
  Limits limits_;
  std::unique_ptr<zip, void (*)(zip*)> archive_;
  std::vector<std::string> keys_;
};

/// Replaces the file atomically. Types that NumPy lacks are widened. Of tensors with one name, the
/// first is written.
void write_npz(const std::string& path, const NamedTensors& tensors);

}  // namespace plumb
