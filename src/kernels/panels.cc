#include "kernels/panels.h"

#include "kernels/gemm_tile.h"

namespace plumb {
namespace {

/// Adds `extents` to `axes`, to be written densely with `stride` between their innermost elements.
void add_dense(const Extents& extents, int64_t stride, std::vector<CopyAxis>& axes) {
  for (size_t axis = extents.size(); axis > 0; --axis) {
    axes.push_back({extents[axis - 1].size, extents[axis - 1].stride, stride});
    stride *= extents[axis - 1].size;
  }
}

/// The copy that fills `count` panels, each shaped as panel `first` is.
StridedCopy panel_copy(const MatrixSource& source, const Panels& panels, int64_t first,
                       int64_t count) {
  std::vector<CopyAxis> axes = {{panels.columns_in(first), source.columns.stride, 1},
                                {count, panels.width * source.columns.stride, panels.offset(1)}};
  add_dense(source.depth, panels.width_of(first), axes);
  add_dense(source.matrices, panels.size(), axes);
  return {sizeof(float), std::move(axes)};
}

}  // namespace

Panels Panels::of(int64_t depth, int64_t columns) {
  const TileKernels kernels = tile_kernels(false);
  const int64_t vectors = divide_up(columns, kernels.lanes);
  const int64_t count =
      vectors <= kernels.most_vectors ? 1 : divide_up(vectors, kernels.best_vectors);
  return {depth, columns, kernels.lanes, divide_up(vectors, count) * kernels.lanes};
}

PanelPacker::PanelPacker(const MatrixSource& source)
    : panels_(Panels::of(count_of(source.depth), source.columns.size)),
      matrices_(count_of(source.matrices)),
      column_stride_(source.columns.stride),
      leading_(panel_copy(source, panels_, 0, panels_.count() - 1)),
      last_(panel_copy(source, panels_, panels_.count() - 1, 1)) {}

void PanelPacker::run(const float* from, float* to, ThreadPool& pool) const {
  const int64_t last = panels_.count() - 1;
  if (panels_.columns % panels_.lanes != 0) {
    for (int64_t matrix = 0; matrix < matrices_; ++matrix) {
      float* start = to + matrix * panels_.size();
      std::fill(start + panels_.offset(last), start + panels_.size(), 0.0F);
    }
  }
  leading_.run(reinterpret_cast<const std::byte*>(from), reinterpret_cast<std::byte*>(to), pool);
  last_.run(reinterpret_cast<const std::byte*>(from + last * panels_.width * column_stride_),
            reinterpret_cast<std::byte*>(to + panels_.offset(last)), pool);
}

}  // namespace plumb
