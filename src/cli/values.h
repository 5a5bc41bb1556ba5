#pragma once

// The values of options that have a grammar of their own. Each fails on any other text.

#include <string>
#include <vector>

#include "precision/plan.h"

namespace plumb::cli {

/// Numbers between commas or spaces, each perhaps a fraction such as 1/255.
std::vector<double> parse_numbers(const std::string& list);

/// The bytes in "512M", "8 GiB" and the like.
int64_t parse_size(const std::string& text);

/// "GLOB=PRECISION".
LayerRule parse_layer_rule(const std::string& text);

}  // namespace plumb::cli
