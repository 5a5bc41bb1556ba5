#pragma once

#include <string>

#include "data/open_samples.h"
#include "formats/load_options.h"
#include "graph/model.h"

namespace plumb::cli {

/// Loads a Caffe network, whose graph is made for one size: that of --shape if it is given, else
/// that of the .prototxt, unless the data has another batch or picture size.
Model load_caffe_for_data(const std::string& path, LoadOptions options, const DataOptions& data);

}  // namespace plumb::cli
