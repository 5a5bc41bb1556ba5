#include "api/checking.h"

#include "precision/quantized.h"
#include "report/check_report.h"
#include "report/integer_report.h"

namespace plumb {

Checked check_model(const Graph& model, std::optional<Quantized> quantized, Workspace& workspace,
                    const CheckOptions& options) {
  Checked checked{.quantized = std::move(quantized)};
  if (checked.quantized) {
    checked.check = check_planned(model, checked.quantized->plan, workspace, options);
  } else if (stays_quantized(model, options.precision)) {
    checked.is_stored = true;
    checked.check = check_stored(model, workspace, options);
  } else {
    checked.check.result = check(model, workspace, options);
  }
  return checked;
}

void report_check(Terminal& out, Json& report, const Checked& checked, const Samples& samples) {
  print_check(out, checked.check);
  if (checked.quantized || checked.is_stored) {
    add_to_json(report, checked.check, samples);
  } else {
    add_to_json(report, checked.result(), samples);
  }
  if (checked.quantized && !checked.quantized->steps.empty()) {
    out.line();
    print_tuning(out, checked.quantized->steps);
  }
}

}  // namespace plumb
