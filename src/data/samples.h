#pragma once

#include <memory>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace plumb {

/// One set of inputs for a graph.
struct Sample {
  std::string name;    ///< Unique among its samples, and fit to name a file.
  std::string origin;  ///< Where the user can find it, such as "photos/cat.jpg".
  Tensors inputs;      ///< In the graph's order and types.
};

/// Samples that are read when they are asked for, so memory does not grow with their number.
class Samples {
 public:
  virtual ~Samples() = default;

  /// At least one.
  virtual size_t size() const = 0;

  /// Gives the same sample each time.
  virtual Sample load(size_t index) const = 0;

  /// How many of them, at the end, plumb has made from the others.
  virtual size_t added() const { return 0; }

  /// Whether they were made up, for want of data.
  virtual bool is_random() const { return false; }

  /// What was assumed or converted in reading them.
  virtual std::vector<std::string> notes() const { return {}; }
};

}  // namespace plumb
