#pragma once

// What became of a buffer. docs/buffers.md is the guide.

#include <plumb/v1/diagnose.h>

namespace plumb::v1 {

struct DiffOptions {
  double min_sqnr_db = 60;                ///< The pass mark for floats. Integers must be equal.
  std::optional<Shape> shape = {};        ///< Of an expected file that is raw.
  std::optional<ElementType> dtype = {};  ///< Likewise. By default, it is told by the size.
  bool layers = false;                    ///< List every tensor of two dumps.
  DumpOptions dumps = {};
  PageOptions html = {};
  Limits limits = {};
};

/// How `actual` differs from `expected`. Each conversion that restores it is one finding:
/// "element-type", "padding", "layout", "channel-order" or "scale". The rest is "unexplained".
PLUMB_API Report diff(const Tensor& expected, const Tensor& actual,
                      const DiffOptions& options = {});

/// The same for memory whose type and shape are not known, such as a runtime's binding.
PLUMB_API Report diff_bytes(const Tensor& expected, const void* actual, size_t byte_size,
                            const DiffOptions& options = {});

/// The same for two files or dumps, as the command reads them.
PLUMB_API Report diff_files(const std::string& expected, const std::string& actual,
                            const DiffOptions& options = {});

}  // namespace plumb::v1
