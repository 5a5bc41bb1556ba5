#pragma once

#include "graph/model.h"
#include "report/report.h"
#include "report/terminal.h"
#include "shapes/inspection.h"
#include "support/json.h"

namespace plumb {

/// The verdict and findings first, then bindings and costs. Of a large model only the costliest
/// layers are listed, unless `all_layers`.
void print_inspection(Terminal& out, const InspectionSummary& summary, bool all_layers);

void add_to_json(Json& report, const InspectionSummary& summary);

/// The operators that plumb can run, as a Markdown page.
void print_operators(Terminal& out);

}  // namespace plumb
