#pragma once

// The public interface's way to the quantizer.

#include "api/boundary.h"
#include "api/calibrator.h"
#include "api/quantizing.h"

namespace plumb::api {

/// Nothing for a float precision.
std::optional<int> integer_bits_of(std::optional<v1::Precision> precision);

/// Nothing, unless the precision, or else the job's, is an integer one. Fails on quantizer options
/// without one.
std::optional<Scheme> scheme_of(const v1::BuildOptions& options,
                                const std::optional<ConfiguredJob>& job = {});

bool is_given(const v1::Data& data);

/// What to make of a model, by the caller's options and then by its TIDL config, if it is one.
struct Building {
  Building(const v1::Source& source, const v1::BuildOptions& options);

  /// The data of the call, for which the calibration data stands in.
  const v1::Data& judged(const v1::Data& data) const { return is_given(data) ? data : calibration; }

  /// Null at a float precision. `data` is that of the call, and must outlive it.
  std::unique_ptr<Calibrator> calibrator(const Model& model, const v1::Data& data, ThreadPool& pool,
                                         const v1::Progress& progress,
                                         FileGuard* guard = nullptr) const;

  /// A typed float graph, in the form that the chosen runtime needs.
  Graph in_runtime_form(Graph typed) const;

  std::optional<Scheme> scheme;
  Profile profile = Profile::Plumb;
  v1::Data calibration;  ///< None, if the data of the call is to serve.
};

}  // namespace plumb::api
