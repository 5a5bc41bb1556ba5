#pragma once

// The quantizer's options, and the steps that the commands share at an integer precision.

#include <memory>
#include <optional>

#include "api/quantizing.h"
#include "cli/command.h"
#include "data/open_samples.h"
#include "graph/model.h"
#include "quantize/fix.h"

namespace plumb::cli {

/// --calibrate, and the flags that shape the quantizer.
OptionGroup quantizer_options();

/// The same with --for, for a command that does not write the model.
OptionGroup quantizer_options_with_runtime();

/// The width that "int8", "int12" or "int16" names.
std::optional<int> integer_bits_named(std::string_view name);

[[noreturn]] void fail_without_integers(std::string_view option);

/// Nothing, unless --precision names an integer type. Fails on quantizer flags without one.
std::optional<Scheme> chosen_scheme(const Arguments& arguments);

/// The samples of --calibrate, or else those of --input.
std::unique_ptr<OpenedSamples> open_calibration(const Model& model, const Arguments& arguments);

/// Calibrates and tunes with its own samples and threads, as `quantize_and_note` does. Notes it if
/// the samples to be `judged` are the same.
Quantized quantize_chosen(Model& model, const Scheme& scheme, const Invocation& invocation,
                          const Samples* judged = nullptr);

struct Checked {
  IntegerCheck check;  ///< With only its `result`, at a float precision.
  std::optional<Quantized> quantized;
};

/// Checks the model at the chosen precision, whichever kind it is, and prints and reports all but
/// the notes. A curable finding suggests a `fix` that writes `fixed_path` or, without one, a file
/// named after the model.
Checked check_chosen(Model& model, const Samples& samples, const CheckOptions& options,
                     const std::string& fixed_path, const Invocation& invocation);

/// Gives the model the chosen precision, whichever kind it is.
void apply_chosen_precision(Model& model, const Invocation& invocation,
                            const Samples* judged = nullptr);

/// Writes the plan to -o, at the opset that it needs.
void write_quantized(Model& model, const IntegerPlan& plan, const Invocation& invocation);

/// Prints how to load it in the runtime of --for, and writes --calibration-cache.
void advise_on_integers(Model& model, const IntegerPlan& plan, const Invocation& invocation);

}  // namespace plumb::cli
