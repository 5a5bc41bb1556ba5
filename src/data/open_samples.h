#pragma once

#include <memory>
#include <string>
#include <vector>

#include "data/sample_format.h"
#include "data/samples.h"
#include "graph/image_options.h"
#include "support/file_guard.h"

namespace plumb {

struct DataOptions {
  std::vector<std::string> inputs;  ///< Each "[NAME=]PATH". With none, the samples are random.
  std::vector<std::string> shapes;  ///< Each "[NAME=]1x3x224x224".
  ImageOptions pictures;
  /// The model's defaults. It is an error for `pictures` to differ if no sample is an image.
  ImageOptions usual_images;

  /// Round wider data for a float16 or bfloat16 input, with a note, instead of refusing it. A value
  /// too large for the type becomes infinite.
  bool round_to_narrow = false;

  SampleFormats formats;  ///< The vendors' formats that are read besides plumb's own.

  FileGuard* guard = nullptr;  ///< If there is one, it is told of every file that will be read.
};

/// The PATH of "[NAME=]PATH", where the model's input names are not at hand.
std::string path_of_input(const std::string& input);

/// Samples that can also say, without being loaded, what they are called and read from.
class OpenedSamples : public Samples {
 public:
  virtual std::string name(size_t index) const = 0;
  virtual std::vector<std::string> files() const = 0;

  /// Whether the input at that position is made from images.
  virtual bool is_image(size_t /*position*/) const { return false; }
};

/// Opens the samples for a graph's inputs; the graph need not outlive them. The first is read at
/// once, so most mistakes fail here. Loading is thread-safe, and may add to their notes.
std::unique_ptr<OpenedSamples> open_samples(const Graph& graph, const DataOptions& options);

}  // namespace plumb
