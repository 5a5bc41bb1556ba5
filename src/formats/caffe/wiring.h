#pragma once

#include <string>
#include <vector>

#include "formats/caffe/network.h"

namespace plumb::caffe {

/// Turns the blobs of a network as it was written, which in-place layers overwrite, into tensors
/// that are written once. Then it chooses the outputs, as `read_network` says, and drops the rest.
void wire(Network& network, const std::vector<std::string>& wanted);

}  // namespace plumb::caffe
