#pragma once

#include <string>

#include "formats/caffe/layer.h"

namespace plumb::caffe {

/// Translates SSD's PriorBox into a constant of shape 1 x 2 x (4 * priors): corners, then
/// variances.
ValueIds prior_box(Layer& layer);

/// For a DetectionOutput whose heads and priors disagree, a message on which PriorBox is at fault
/// and how to fix it. `values_per_prior` is how many offsets the heads predict for each prior.
std::string explain_prior_count(const Layer& detection, int64_t values_per_prior);

}  // namespace plumb::caffe
