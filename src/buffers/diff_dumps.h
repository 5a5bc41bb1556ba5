#pragma once

#include "buffers/diff.h"
#include "candidates/dumps/dump.h"

namespace plumb {

inline constexpr double kDiffPassMarkDb = 60;

struct DiffOptions {
  double pass_mark_db = kDiffPassMarkDb;

  /// The shape and type of an EXPECTED that is a raw file. By default, inferred from the sizes.
  std::optional<Shape> shape;
  DType dtype = DType::Undefined;

  DumpOptions dumps;
};

/// Compares two tensors, or two dumps tensor by tensor. Fails if they have none in common.
DiffResult diff_files(const std::string& expected, const std::string& actual,
                      const DiffOptions& options = {});

/// The same for dumps that are open already. The result's paths are left empty.
DiffResult diff_dumps(const Dump& expected, const Dump& actual, const DiffOptions& options = {});

}  // namespace plumb
