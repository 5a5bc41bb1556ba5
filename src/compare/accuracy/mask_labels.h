#pragma once

// The masks that a segmentation is scored against.

#include <span>
#include <string>
#include <vector>

#include "compare/accuracy/masks.h"

namespace plumb {

/// Whether the labels at `path` are masks: a folder, or an .npy file of more than two axes.
bool holds_masks(const std::string& path);

/// The PNG and .npy files in a folder, and in the folders within it.
std::vector<std::string> mask_files(const std::string& folder);

/// The numbers in a PNG or .npy file as they are stored: a palette's indices, and not its colours.
/// Negative ones become kNoClass. A picture in colours is refused.
ClassMask read_mask(const std::string& path);

/// The mask of each picture, which is read whenever it is asked for.
class MaskLabels {
 public:
  /// `path` is a folder of masks that are named like the pictures, or one array of them in order.
  MaskLabels(const std::string& path, std::span<const std::string> pictures);

  ClassMask read(size_t picture) const;

  /// For messages.
  std::string origin(size_t picture) const;

 private:
  std::string path_;
  std::vector<std::string> files_;
  Tensor stack_;
};

}  // namespace plumb
