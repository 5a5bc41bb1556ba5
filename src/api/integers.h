#pragma once

// The public interface's way to the quantizer.

#include "api/boundary.h"
#include "quantize/quantizer.h"

namespace plumb::api {

/// Nothing for a float precision.
std::optional<int> integer_bits_of(std::optional<v1::Precision> precision);

/// Nothing, unless the precision is an integer one. Fails on quantizer options without one.
std::optional<Scheme> scheme_of(const v1::BuildOptions& options);

bool is_given(const v1::Data& data);

/// The quantizer's own samples, or else `data`.
const v1::Data& calibration_of(const v1::BuildOptions& options, const v1::Data& data);

/// Calibrates and tunes, and adds to the model's notes.
Quantized quantize_and_note(Model& model, const Scheme& scheme, Laboratory& calibration);

/// Gives the model the plan's graph, at the opset that it needs.
void adopt(Model& model, const IntegerPlan& plan);

}  // namespace plumb::api
