#pragma once

#include "graph/model.h"
#include "report/json_file.h"
#include "report/terminal.h"
#include "shapes/inspection.h"

namespace plumb {

/// The verdict and findings first, then bindings and costs. Of a large model only the costliest
/// layers are listed, unless `all_layers`. Notes are left to the caller.
void print_inspection(Terminal& out, const Model& model, const Inspection& inspection,
                      bool all_layers);

/// Adds everything but the notes to `report`.
void add_inspection(Json& report, const Model& model, const Inspection& inspection);

/// The operators that plumb can run, as a Markdown page.
void print_operators(Terminal& out);

}  // namespace plumb
