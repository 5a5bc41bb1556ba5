// Sampling grids. A grid's coordinates run from -1 to 1, and list the innermost axis first.

#include <cmath>

#include "ops/nn/layer_rules.h"
#include "ops/nn/layer_terms.h"
#include "ops/nn/resize_taps.h"
#include "ops/registry.h"
#include "ops/vision/family.h"
#include "ops/vision/stencil.h"
#include "support/error.h"

namespace plumb {
namespace {

/// `x` folded into [low, high] by mirroring at both ends.
double reflected(double x, double low, double high) {
  const double span = high - low;
  if (span == 0) {
    return low;
  }
  const double travelled = std::fmod(std::abs(x - low), 2 * span);
  return low + (travelled > span ? 2 * span - travelled : travelled);
}

class GridSample final : public PlainOp {
 public:
  explicit GridSample(OpReader& reader)
      : PlainOp(reader.spec()),
        mode_(reader.choice<Interpolation>("mode", {{"linear", Interpolation::Linear},
                                                    {"nearest", Interpolation::Nearest},
                                                    {"cubic", Interpolation::Cubic},
                                                    {"bilinear", Interpolation::Linear},
                                                    {"bicubic", Interpolation::Cubic}})),
        padding_(reader.choice<Padding>("padding_mode", {{"zeros", Padding::Zeros},
                                                         {"border", Padding::Border},
                                                         {"reflection", Padding::Reflection}})),
        aligns_corners_(reader.flag("align_corners")) {}

  std::vector<DType> output_types(InputTypes inputs) const override {
    nn::require_floats(inputs, {1});
    return {inputs[0]};
  }

  std::vector<Shape> output_shapes(Operands inputs) const override {
    constexpr size_t kMaxSpatialAxes = 5;  // a cubic sample reads 4 to this power elements
    const Shape& input = inputs[0].shape;
    const Shape& grid = inputs[1].shape;
    nn::require_least_rank("the input", input, 3);
    nn::require_rank("the grid", grid, input.size());
    const Shape spatial(grid.begin() + 1, grid.end() - 1);
    if (spatial.size() > kMaxSpatialAxes) {
      fail(ErrorKind::Limit, "the input has {} spatial axes; the limit is {}", spatial.size(),
           kMaxSpatialAxes);
    }
    Shape expected = grid;
    expected.front() = input[0];
    expected.back() = std::ssize(spatial);
    nn::require_shape("the grid", grid, expected);
    return {nn::concatenated({input[0], input[1]}, spatial)};
  }

  void evaluate(Inputs inputs, Outputs outputs) const override {
    Tensor& output = outputs[0];
    if (output.size() == 0) {
      return;
    }
    if (output.dtype() == DType::Float32) {
      sample<float>(inputs[0], inputs[1], output);
      return;
    }
    Tensor real = Tensor::uninitialized(DType::Float64, output.shape());
    sample<double>(inputs[0].converted(DType::Float64), inputs[1], real);
    convert_elements(real, output);
  }

 private:
  enum class Padding { Zeros, Border, Reflection };

  template <typename T>
  void sample(const Tensor& input, const Tensor& grid, Tensor& output) const {
    const Shape sizes = nn::axes_from(input.shape(), 2);
    const int64_t channels = input.shape()[1];
    const int64_t plane_size = element_count(sizes);
    const int64_t positions = element_count(nn::axes_from(output.shape(), 2));
    const Tensor coordinates = grid.converted(kDTypeOf<T>);
    const T* point = coordinates.values<T>().data();
    const T* x = input.values<T>().data();
    T* y = output.mutable_values<T>().data();
    Stencil stencil;
    for (int64_t image = 0; image < input.shape()[0]; ++image) {
      for (int64_t at = 0; at < positions; ++at, point += sizes.size()) {
        stencil.reset();
        for (size_t axis = 0; axis < sizes.size(); ++axis) {
          // Unnormalized in the tensor's own type, so that ties round as they do elsewhere.
          const T unit = point[sizes.size() - 1 - axis] + 1;
          const auto size = static_cast<T>(sizes[axis]);
          add_axis(aligns_corners_ ? unit / 2 * (size - 1) : (unit * size - 1) / 2, sizes[axis],
                   stencil);
        }
        for (int64_t plane = image * channels; plane < (image + 1) * channels; ++plane) {
          y[plane * positions + at] = interpolate(stencil.points(), x + plane * plane_size);
        }
      }
    }
  }

  /// `x`, brought back by the padding rule if it lies beyond the picture's edge.
  double within_edges(double x, int64_t size) const {
    const double margin = aligns_corners_ ? 0 : 0.5;
    const double last = std::max(static_cast<double>(size - 1), 0.0);
    if (padding_ == Padding::Zeros || (x >= -margin && x <= last + margin)) {
      return x;
    }
    return padding_ == Padding::Border ? std::clamp(x, 0.0, last)
                                       : reflected(x, -margin, last + margin);
  }

  void add_axis(double x, int64_t size, Stencil& stencil) const {
    constexpr double kCubicA = -0.75;
    if (mode_ == Interpolation::Nearest) {
      stencil.add(within_edges(std::nearbyint(x), size), 1, size);
    } else {
      const double centre = within_edges(x, size);
      const int reach = mode_ == Interpolation::Linear ? 1 : 2;
      for (int step = 1 - reach; step <= reach; ++step) {
        const double index = std::floor(centre) + step;
        const double distance = std::abs(index - centre);
        stencil.add(within_edges(index, size),
                    reach == 1 ? 1 - distance : cubic_weight(distance, kCubicA), size);
      }
    }
    stencil.finish_axis();
  }

  Interpolation mode_;
  Padding padding_;
  bool aligns_corners_;
};

/// From a picture's spatial sizes to a row of homogeneous coordinates for each of its positions.
class IdentityGrid final : public PlainOp {
 public:
  explicit IdentityGrid(OpReader& reader)
      : PlainOp(reader.spec()), aligns_corners_(reader.flag("align_corners")) {}

  Traits traits() const override { return {.shape_inputs = {0}}; }

  std::vector<DType> output_types(InputTypes /*inputs*/) const override { return {DType::Float64}; }

  std::vector<Shape> output_shapes(Operands inputs) const override {
    const Shape spatial = inputs[0].value.to_int64s();
    return {Shape{element_count(spatial), std::ssize(spatial) + 1}};
  }

  void evaluate(Inputs inputs, Outputs outputs) const override {
    const Shape spatial = inputs[0].to_int64s();
    double* next = outputs[0].mutable_values<double>().data();
    for (int64_t at = 0; at < outputs[0].shape()[0]; ++at) {
      int64_t rest = at;
      for (size_t axis = spatial.size(); axis-- > 0;) {
        const auto index = static_cast<double>(rest % spatial[axis]);
        const auto size = static_cast<double>(spatial[axis]);
        *next++ =
            (aligns_corners_ ? 2 * index / std::max(size - 1, 1.0) : (2 * index + 1) / size) - 1;
        rest /= spatial[axis];
      }
      *next++ = 1;
    }
  }

 private:
  bool aligns_corners_;
};

class AffineGrid final : public CompositeOp {
 public:
  explicit AffineGrid(OpReader& reader)
      : CompositeOp(reader.spec()), aligns_corners_(reader.flag("align_corners")) {}

  Traits traits() const override { return {.shape_inputs = {1}}; }

  std::vector<DType> output_types(InputTypes inputs) const override {
    nn::require_integers(inputs, {1});
    return {nn::shared_float_type(inputs, {0})};
  }

  Terms expand(Trace& trace, InputList<Term> inputs) const override {
    const Shape size = trace[inputs[1]].value.to_int64s();
    if (size.size() != 4 && size.size() != 5) {
      fail(ErrorKind::BadShape, "'size' is {}, but must have 4 or 5 axes", to_string(size));
    }
    const Shape spatial = nn::axes_from(size, 2);
    const int64_t rank = std::ssize(spatial);
    nn::require_shape("theta", trace.shape(inputs[0]), {size[0], rank, rank + 1});
    const Term identity = trace.apply("IdentityGrid", {trace.integers(spatial)},
                                      {{"align_corners", int64_t{aligns_corners_ ? 1 : 0}}});
    const Term points = trace.cast(identity, trace.dtype(inputs[0]));
    const Term moved = trace.apply("MatMul", {points, nn::transposed_matrices(trace, inputs[0])});
    return {trace.reshape(moved, nn::concatenated(nn::concatenated({size[0]}, spatial), {rank}))};
  }

 private:
  bool aligns_corners_;
};

}  // namespace

void add_grid_ops(OpList& list) {
  list.add<GridSample>("GridSample", {2, 2});
  list.add<AffineGrid>("AffineGrid", {2, 2});
  list.add<IdentityGrid>("IdentityGrid", {}, kInternalDomain);
}

}  // namespace plumb
