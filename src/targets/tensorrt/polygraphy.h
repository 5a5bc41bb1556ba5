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

/// Whether the text looks like JSON that Polygraphy wrote.
bool is_polygraphy_json(std::string_view text);

/// One run for saved inputs, or one for each runner for saved outputs. Each has an iteration.
std::vector<PolygraphyRun> read_polygraphy(const std::string& path);

/// The text of saved outputs, with one iteration. bfloat16 is widened to float32.
std::string polygraphy_outputs(const std::string& runner, const NamedTensors& tensors);

}  // namespace plumb
