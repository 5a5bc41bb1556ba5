#pragma once

#include "measure/closeup.h"
#include "report/json_file.h"

namespace plumb {

/// A tensor's histogram, channels and map, for the page.
Json to_json(const Closeup& closeup);

}  // namespace plumb
