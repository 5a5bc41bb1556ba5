#pragma once

// How a data layer prepares pictures, which its `transform_param` says.

#include "formats/caffe/network.h"
#include "graph/model.h"

namespace plumb::caffe {

/// Makes that the model's way of preparing picture files, and says so in a note. The graph stays
/// as it is, since its input is the layer's result. Fails on what PictureOptions cannot express,
/// unless the model is only to be described.
void apply_transforms(const Network& network, bool structure_only, Model& model);

}  // namespace plumb::caffe
