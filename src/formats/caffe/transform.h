#pragma once

// How a data layer prepares pictures, which its `transform_param` says.

#include "formats/caffe/network.h"
#include "graph/model.h"

namespace plumb::caffe {

/// Sets the model's image preprocessing from `transform_param`, with a note. The graph is not
/// changed, since its input is the data layer's output. Unless `structure_only`, it fails on what
/// ImageOptions cannot express. Caffe applies a `transform_param` in no other layer, not even
/// Input, so plumb only notes one there.
void apply_transforms(const Network& network, bool structure_only, Model& model);

}  // namespace plumb::caffe
