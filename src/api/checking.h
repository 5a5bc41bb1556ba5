#pragma once

// A check at any precision, as `check`, `build` and `convert` make it.

#include <optional>

#include "diagnose/integers/check.h"
#include "report/json_file.h"
#include "report/terminal.h"

namespace plumb {

struct Checked {
  IntegerCheck check;                  ///< With only its `result`, at a float precision.
  std::optional<Quantized> quantized;  ///< If plumb quantized the model.
  bool is_stored = false;              ///< It arrived quantized.

  const CheckResult& result() const { return check.result; }
};

/// Checks what was made of `model`, if it was quantized, and otherwise the model at the precision
/// of `options`.
Checked check_model(const Graph& model, std::optional<Quantized> quantized, Workspace& workspace,
                    const CheckOptions& options);

/// Prints and records all but the notes.
void report_check(Terminal& out, Json& report, const Checked& checked, const Samples& samples);

}  // namespace plumb
