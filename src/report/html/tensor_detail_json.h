#pragma once

#include "measure/tensor_detail.h"
#include "support/json.h"

namespace plumb {

/// A tensor's histogram, channels and map, for the page.
Json to_json(const TensorDetail& detail);

}  // namespace plumb
