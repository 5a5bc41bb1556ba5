#pragma once

#include "formats/load_options.h"
#include "jobs/job.h"

namespace plumb::jobs {

/// Loads a Caffe network, whose graph is built for fixed input shapes. They come from the request
/// if it has any, else from the data if its batch or image size differs, else from the .prototxt.
Model load_caffe_for_data(const Job& job, LoadOptions options);

}  // namespace plumb::jobs
