#pragma once

#include "kernels/extents.h"
#include "kernels/parallel.h"
#include "kernels/strided_copy.h"

namespace plumb {

/// The right-hand matrix of a product, cut into panels as wide as a register tile. Each panel is
/// stored row after row, so that a tile reads straight through it. The last may be narrower; it is
/// padded with zeros to whole vectors.
struct Panels {
  /// The layout that suits this processor.
  static Panels of(int64_t depth, int64_t columns);

  int64_t depth = 0;
  int64_t columns = 0;
  int64_t lanes = 0;
  int64_t width = 0;

  int64_t count() const { return divide_up(columns, width); }
  int64_t size() const { return depth * round_up(columns, lanes); }
  int64_t offset(int64_t panel) const { return panel * width * depth; }
  int64_t columns_in(int64_t panel) const { return std::min(width, columns - panel * width); }
  int64_t width_of(int64_t panel) const { return round_up(columns_in(panel), lanes); }
};

/// Where the elements of some right-hand matrices lie before they are packed.
struct MatrixSource {
  Extents matrices;
  Extents depth;
  Extent columns;
};

/// Packs matrices into panels, one matrix after another.
class PanelPacker {
 public:
  explicit PanelPacker(const MatrixSource& source);

  const Panels& panels() const { return panels_; }

  /// The number of floats that `run` writes.
  int64_t size() const { return matrices_ * panels_.size(); }

  void run(const float* from, float* to, ThreadPool& pool) const;

 private:
  Panels panels_;
  int64_t matrices_;
  int64_t column_stride_;
  StridedCopy leading_;
  StridedCopy last_;
};

}  // namespace plumb
