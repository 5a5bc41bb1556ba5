#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tensor/tensor.h"

namespace plumb::caffe {

struct LayerWeights {
  Tensors blobs;        ///< In float32.
  bool is_raw = false;  ///< Written by NVIDIA's or TI's fork.
};

/// The .caffemodel that goes with a .prototxt. It is looked for and read only when a layer first
/// asks, since a network may have no weights at all.
class Weights {
 public:
  /// `chosen` is the user's file, or empty. With `may_be_absent`, not finding one is no error.
  Weights(std::string prototxt, const std::string& chosen, bool may_be_absent);

  /// False if there is no file, and there need be none.
  bool are_present();

  /// Those of the layer of this name, or null. Layers that share a name take them in turn.
  const LayerWeights* take(const std::string& layer);

  const std::string& path() const { return path_; }

  /// The layers with weights that nothing has taken.
  std::vector<std::string> untaken() const;

  /// A note if the file was found in an unexpected way, or was not found.
  const std::optional<std::string>& note() const { return note_; }

 private:
  struct Entry {
    LayerWeights weights;
    bool is_taken = false;
  };

  void locate();
  void read();

  std::string prototxt_;
  std::string path_;
  bool may_be_absent_;
  std::optional<std::string> note_;
  std::multimap<std::string, Entry> layers_;
};

}  // namespace plumb::caffe
