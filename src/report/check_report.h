#pragma once

#include "diagnose/check.h"
#include "report/json_file.h"
#include "report/terminal.h"

namespace plumb {

/// The verdict, the findings and, if they were measured, the layers. Notes are left to the caller.
/// An `aside` is printed under the verdict.
void print_check(Terminal& out, const CheckResult& result, std::string_view precision = {},
                 const std::string& aside = "");
void add_to_json(Json& report, const CheckResult& result, const Samples& samples);

/// "logits: NaN in 3 of 8 samples", or "logits: 54.2 dB on the worst of 8 samples".
std::string summarize(const Measurement& measurement, double pass_mark_db);

/// The same for the verdict's worst tensor.
std::string summarize(const Verdict& verdict, double pass_mark_db);

Json to_json(const std::vector<LayerRow>& rows);

/// One entry for each tensor or part that was compared.
Json to_json(const Verdict& verdict, double pass_mark_db, const Samples& samples);

/// Those entries, with the ratio that counts.
Json state_to_json(const Verdict& verdict, double pass_mark_db, const Samples& samples);

}  // namespace plumb
