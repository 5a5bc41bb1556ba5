#pragma once

#include "candidates/dumps/dump.h"
#include "data/open_samples.h"
#include "diagnose/check.h"

namespace plumb {

struct TraceOptions {
  std::optional<NumberFormat> format;  ///< By default, what the recorded numbers show.
  int weight_bits = 8;                 ///< The fewest that the device may have used.
  std::optional<double> min_sqnr_db;
  bool layers = false;

  /// What the samples were opened from. If they are pictures, other ways of resizing are tried.
  DataOptions data;
};

/// The run that left `dump`, on the workspace's samples. The model should keep every tensor of its
/// file, so fold no batch normalization. All the arguments must outlive the result.
///
/// Its verdict is on the recorded outputs or, for want of any, on the last recorded tensors. With a
/// finding it fails, even if they are right. Measuring fails if nothing in the dump can be
/// compared.
std::unique_ptr<ModelUnderTest> dump_under_test(const Graph& model, Workspace& workspace,
                                                const Dump& dump, const TraceOptions& options);

}  // namespace plumb
