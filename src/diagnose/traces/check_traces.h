#pragma once

#include "candidates/dumps/dump.h"
#include "data/open_samples.h"
#include "diagnose/check.h"

namespace plumb {

struct TraceOptions {
  /// Float32, Float16, BFloat16, Int8 or Int16. By default, what the recorded numbers show.
  std::optional<DType> format;
  int weight_bits = 8;  ///< The fewest that the device may have used.
  std::optional<double> min_sqnr_db;
  bool layers = false;

  /// What the samples were opened from. If they are pictures, other ways of resizing are tried.
  DataOptions data;
};

/// One dumped tensor. The ratios are those of its worst sample.
struct TraceRow {
  std::string name;
  std::string path;
  std::string tensor;   ///< The model's. Empty if it could not be aligned, and so is unchecked.
  std::string node;     ///< Empty for an input.
  std::string storage;  ///< "uint8, scale 32".
  std::string method;   ///< How it was aligned.
  std::optional<double> sqnr_db;
  std::optional<double> local_db;
};

struct TraceCheck {
  /// The verdict is on the recorded outputs or, for want of any, on the last recorded tensors.
  /// With a finding the check fails, even if they are right. An output that was not compared as
  /// it is leaves a doubt.
  CheckResult check;
  bool is_format_guessed = false;
  std::vector<TraceRow> rows;  ///< In the dump's order.
  std::vector<std::string> unrecorded_outputs;
};

/// Did the run that left `dump` compute `model` rightly on the workspace's samples? If not, where
/// and why? The model should keep every tensor of its file, so fold no batch normalization. Fails
/// if nothing in the dump can be compared.
TraceCheck check_traces(const Graph& model, Workspace& workspace, const Dump& dump,
                        const TraceOptions& options);

}  // namespace plumb
