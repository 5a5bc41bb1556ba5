#pragma once

#include <optional>
#include <vector>

#include "diagnose/check_result.h"
#include "report/terminal.h"
#include "support/json.h"

namespace plumb {

/// "46.3 dB", in red under the pass mark, or "unchecked".
Text ratio_cell(std::optional<double> db, double pass_mark_db);

void print_layers(Terminal& out, const CheckResult& result);
Json to_json(const std::vector<LayerRow>& rows);

}  // namespace plumb
