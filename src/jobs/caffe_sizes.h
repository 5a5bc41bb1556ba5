#pragma once

#include "formats/load_options.h"
#include "jobs/job.h"

namespace plumb::jobs {

/// Loads a Caffe network, whose graph is made for one size: that of the request's shapes if it has
/// any, else that of the .prototxt, unless the data has another batch or image size.
Model load_caffe_for_data(const Job& job, LoadOptions options);

}  // namespace plumb::jobs
