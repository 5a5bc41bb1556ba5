#pragma once

// The page is the plain HTML, CSS and JavaScript of page/, which the build joins in the order of
// their names and embeds. Its content security policy allows that one script and style by their
// hashes, makes no request, and forbids setting markup from strings, so names stay text.

#include <string>

#include "support/json.h"

namespace plumb {

/// One self-contained web page. `report` is what --json writes, which is enough for a verdict,
/// findings and layers; `details` adds whatever else there is to draw. Its keys are no contract,
/// and a part whose keys are absent is left out:
/// - `subject`, `command_line`, `next` and `advice` are for the header and the footer.
/// - `graph` has the nodes in running order, each with its `readers`.
/// - `states` has one entry, or two for a repair, with `layers`, integer `grids` and `closeups`.
///   Where only the layers were measured, `layers` stands in its place.
/// - `expected` and `summary` are for `diff`, and `pictures` and `metric_titles` for accuracy.
std::string render_page(const Json& report, const Json& details);

}  // namespace plumb
