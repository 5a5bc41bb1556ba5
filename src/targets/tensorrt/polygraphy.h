#pragma once

// The JSON that Polygraphy writes for --save-inputs and --save-outputs, from release 0.30 on.

#include <string>
#include <string_view>
#include <vector>

#include "data/npz.h"

namespace plumb {

struct PolygraphyRun {
  std::string runner;  ///< Empty for saved inputs.
  std::vector<NamedTensors> iterations;
};

/// Whether a file's text bears Polygraphy's marks.
bool is_polygraphy_json(std::string_view text);

/// One run for saved inputs, and one for each runner for saved outputs. None is without iterations.
std::vector<PolygraphyRun> read_polygraphy(const std::string& path);

/// The text of saved outputs, with one iteration. bfloat16 is widened to float32.
std::string polygraphy_outputs(const std::string& runner, const NamedTensors& tensors);

}  // namespace plumb
