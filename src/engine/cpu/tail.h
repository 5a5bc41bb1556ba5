#pragma once

#include <optional>
#include <vector>

#include "engine/cpu/lower.h"
#include "kernels/finish.h"
#include "kernels/pointwise.h"

namespace plumb {

/// What a Conv or a MatMul writes, before its tail is applied.
struct ProductResult {
  View view;
  AxisOrder order;
  size_t column_axes = 1;  ///< How many of its innermost axes the kernel sees as columns: 1 or 0.
  View bias;               ///< Dense, or absent.
  bool takes_residual = true;
  int64_t gap = 0;  ///< From the end of one row to the start of the next.

  /// Otherwise the kernel applies no Finish, and hands its floats to Epilogue::run_on.
  bool takes_finish = true;
};

/// The pointwise steps that follow a Conv or a MatMul. A leading bias, residual and clamp are
/// applied in registers. The rest, and any rounding, become the epilogue's program.
class Tail {
 public:
  /// Appends to `operands` the views that the tail reads.
  Tail(Lowering& lowering, const Group& group, const ProductResult& result,
       std::vector<View>& operands);

  Finish finish(const StepArguments& arguments) const;
  Epilogue epilogue(const StepArguments& arguments) const;

 private:
  size_t first_operand_;  // the bias, the residual, and then the program's inputs
  Finish clamp_;
  std::optional<Pointwise> pointwise_;
};

/// The rounding of `start` and then the tail of `group`, for Pointwise::run_in_place on the rows of
/// `start`. Appends the program's inputs to `sources`. Nothing, if there is nothing to do.
std::optional<Pointwise> bind_to_rows(Lowering& lowering, Term start, const Group& group,
                                      std::vector<View>& sources);

/// A group without a head, as a program whose rows are the pixels of an image. Appends the
/// program's inputs to `sources`.
Pointwise bind_to_pixels(Lowering& lowering, const Group& group, std::vector<View>& sources);

}  // namespace plumb
