#pragma once

// The public interface's way to the quantizer.

#include "api/boundary.h"
#include "api/quantizing.h"

namespace plumb::api {

/// Nothing for a float precision.
std::optional<int> integer_bits_of(std::optional<v1::Precision> precision);

/// Nothing, unless the precision, or else the job's, is an integer one. Fails on quantizer options
/// without one.
std::optional<Scheme> scheme_of(const v1::BuildOptions& options,
                                const std::optional<ConfiguredJob>& job = {});

/// What to make of a model, by the caller's options and then by its TIDL config, if it is one.
struct Building {
  Building(const v1::Source& source, const v1::BuildOptions& options);

  std::optional<Scheme> scheme;
  v1::Data calibration;  ///< None, if the data of the call is to serve.
};

bool is_given(const v1::Data& data);

}  // namespace plumb::api
