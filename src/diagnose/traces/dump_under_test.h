#pragma once

// Judges a run that was made elsewhere, from the tensors that it left on disk. Nothing can be run
// there again, so causes are found by replaying those tensors.
// 1. The inputs are compared with the sample, and the layers are then judged on what the runtime
//    really had (inputs.h). Other ways of resizing a picture and other orders of the inputs are
//    tried too (resizing.h, bindings.h).
// 2. The dumped tensors are aligned with the model's (align/aligner.h). Their numbers show the
//    precision, which sets the pass mark (formats.h, tf32.h).
// 3. Each tensor is computed again from the recorded ones before it. One that agrees neither with
//    that nor with the reference is miscomputed, unless quantizing accounts for its error (blame.h,
//    rounding.h).
// 4. If no layer is wrong but a float16 or bfloat16 output is, the causes are those of plumb's own
//    run at that precision.
// 5. With no finding, the check passes only if the dump shows every output to be right
//    (coverage.h).
//
// Integers carry no scale. So a layer that is wrong by one factor or offset throughout cannot be
// named from them, and the layers after one that is wholly wrong are unchecked. Between two integer
// tensors that are several layers apart, rounding cannot be told from a fault.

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
