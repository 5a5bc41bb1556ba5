#pragma once

#include <string>

#include "support/json.h"

namespace plumb {

/// One self-contained web page. `report` is what --json writes, which is enough for a verdict,
/// findings and layers; `details` adds whatever else there is to draw. docs/report.md has the keys.
std::string render_page(const Json& report, const Json& details);

}  // namespace plumb
