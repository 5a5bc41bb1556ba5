#pragma once

// The quantizer's options, and the steps that the commands share at an integer precision.

#include <memory>
#include <optional>

#include "api/calibrator.h"
#include "api/checking.h"
#include "api/quantizing.h"
#include "cli/command.h"
#include "data/open_samples.h"
#include "diagnose/integers/fix.h"
#include "graph/model.h"

namespace plumb::cli {

/// --calibrate, and the flags that shape the quantizer.
OptionGroup quantizer_options();

/// The same with --for, for a command that does not write the model.
OptionGroup quantizer_options_with_runtime();

/// The width that "int8", "int12" or "int16" names.
std::optional<int> integer_bits_named(std::string_view name);

[[noreturn]] void fail_without_integers(std::string_view option);
[[noreturn]] void fail_without_calibration();

/// Nothing, unless --precision names an integer type. Fails on quantizer flags without one.
std::optional<Scheme> chosen_scheme(const Arguments& arguments);

/// With the samples of --calibrate, or else those of --input.
Calibrator open_calibrator(const Model& model, const Scheme& scheme, const Arguments& arguments,
                           ThreadPool& pool, ProgressCallback progress = {});

/// Calibrates and tunes with its own samples and threads, as `Calibrator::quantize` does.
Quantized quantize_chosen(Model& model, const Scheme& scheme, const Invocation& invocation,
                          const Samples* judged = nullptr);

/// Checks the model at the chosen precision, whichever kind it is, and prints and reports all but
/// the notes. With a `fixed_path`, a curable finding suggests a `fix` that writes it or, if it is
/// empty, a file named after the model.
Checked check_chosen(Model& model, const Samples& samples, const CheckOptions& options,
                     const std::optional<std::string>& fixed_path, const Invocation& invocation);

/// Gives the model the chosen precision, whichever kind it is.
void apply_chosen_precision(Model& model, const Invocation& invocation,
                            const Samples* judged = nullptr);

/// Writes the plan to -o, at the opset that it needs.
void write_quantized(Model& model, const IntegerPlan& plan, const Invocation& invocation);

/// Prints how to load it in the runtime of --for, and writes --calibration-cache.
void advise_on_integers(Model& model, const IntegerPlan& plan, const Invocation& invocation);

}  // namespace plumb::cli
