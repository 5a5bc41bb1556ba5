#include "engine/cpu/integer_operands.h"

#include <algorithm>
#include <utility>

#include "engine/arena.h"
#include "kernels/integer_product.h"
#include "kernels/matched_weights.h"

namespace plumb {
namespace {

constexpr int64_t kSlack = IntegerProductShape::kSlack;

/// From the view's first element on, for one reading.
Tensor levels_of(PlanBuilder& builder, const View& view) {
  const Tensor all = builder.storage(view).in_passing();
  const int64_t skipped = view.offset * static_cast<int64_t>(size_of(view.dtype));
  return Tensor::borrow(all.dtype(), {all.size() - view.offset}, all.data() + skipped, all.owner());
}

/// A dense view whose buffer may be read a little beyond its end.
View allocate_with_slack(PlanBuilder& builder, DType dtype, const Shape& shape,
                         const AxisOrder& order) {
  const View room = builder.allocate(dtype, {element_count(shape) + kSlack});
  return View::dense(room.buffer, dtype, shape, order);
}

void emit_staging(PlanBuilder& builder, const Staging& staging, const View& from, const View& to,
                  const View& late_zero = {}) {
  builder.emit("integer copy", {from, to, late_zero}, [staging](const StepArguments& arguments) {
    Staging now = staging;
    now.padding += level_at(arguments.operands[2], staging.from);
    now.run(arguments.operands[0], arguments.operands[1], arguments.pool);
  });
}

Tensor allocate_lanes(int64_t count) {
  const auto block = allocate_block(static_cast<size_t>(count) * sizeof(int32_t));
  return Tensor::borrow(DType::Int32, {count}, block.get(), block);
}

}  // namespace

int32_t level_at(const std::byte* operand, DType dtype) {
  if (operand == nullptr) {
    return 0;
  }
  return dtype == DType::Int8 ? static_cast<int8_t>(*operand) : static_cast<uint8_t>(*operand);
}

StagedWindows::StagedWindows(PlanBuilder& builder, const View& image, Window window, Staging form,
                             bool overreads, const View& late_zero)
    : image_(image), window_(std::move(window)) {
  form.from = image.dtype;
  form.images = image.shape[0];
  Shape shape = {image.shape[0], image.shape[1]};
  for (size_t i = 0; i < window_.size(); ++i) {
    const WindowAxis& axis = window_[i];
    const int64_t end = axis.position(axis.output - 1, axis.kernel - 1) + 1;
    const int64_t after = std::max<int64_t>(end - axis.input, 0);
    const int64_t unit = i + 1 == window_.size() ? image.shape[1] : 1;
    form.axes[form.axes.size() - window_.size() + i] = {axis.pad_begin * unit, axis.input * unit,
                                                        after * unit};
    shape.push_back(axis.pad_begin + axis.input + after);
  }
  const AxisOrder order = channels_last(image.rank());
  if (shape != image.shape || form.to != form.from || overreads) {
    form.is_planar = image.shape[1] == 3 && image.is_dense(row_major(image.rank()));
    const View dense = form.is_planar ? image : builder.in_order(image, order);
    image_ = allocate_with_slack(builder, form.to, shape, order);
    emit_staging(builder, form, dense, image_, late_zero);
  } else if (!image.is_contiguous(1)) {
    image_ = builder.in_order(image, order);
  }
}

Extents StagedWindows::starts() const {
  Extents starts = {image_.extent(0)};
  for (size_t i = 0; i < window_.size(); ++i) {
    starts.push_back({window_[i].output, window_[i].stride * stride(i)});
  }
  return starts;
}

std::vector<int64_t> StagedWindows::taps(bool by_lines) const {
  Extents taps;
  for (size_t i = 0; i < window_.size() - (by_lines ? 1 : 0); ++i) {
    taps.push_back({window_[i].kernel, window_[i].dilation * stride(i)});
  }
  std::vector<int64_t> offsets;
  for (int64_t tap = 0; tap < count_of(taps); ++tap) {
    offsets.push_back(offset_of(taps, tap));
  }
  return offsets;
}

bool StagedWindows::taps_touch() const {
  return window_.back().dilation == 1 && image_.strides.back() == image_.shape[1];
}

int64_t StagedWindows::stride(size_t axis) const {
  return image_.strides[kFirstSpatialAxis + axis];
}

View staged_rows(PlanBuilder& builder, const View& rows, Staging form) {
  form.images = rows.size() / rows.shape.back();
  form.axes[2].size = rows.shape.back();
  const View dense = builder.dense(rows);
  View copy = allocate_with_slack(builder, form.to, rows.shape, row_major(rows.rank()));
  emit_staging(builder, form, dense, copy);
  return copy;
}

IntegerMatrices filter_matrices(const IntegerLayer::Parameters& layer, const View& weights,
                                int64_t groups) {
  const int64_t filters = weights.shape[0] / groups;
  Extents taps_then_channels = weights.extents(kFirstSpatialAxis, weights.rank());
  taps_then_channels.push_back(weights.extent(1));
  return {.dtype = weights.dtype,
          .matrices = {{groups, filters * weights.strides[0]}},
          .depth = taps_then_channels,
          .run_length = weights.shape[1],
          .columns = {filters, weights.strides[0]},
          .zero_points = layer.weight_zeros};
}

IntegerScheme choose_scheme(PlanBuilder& builder, const IntegerLayer::Parameters& layer,
                            DType input, const View& weights, const IntegerMatrices& matrices,
                            bool by_channel) {
  const auto are_paired = [&] {
    // Runs of an odd length may yet be joined, and their weights then have other neighbours.
    if (matrices.run_length % 2 != 0 && count_of(matrices.depth) > matrices.run_length) {
      return false;
    }
    const Tensor answer =
        cached_form(builder, weights, WeightCache::Form::ArePaired, matrices.description({}), [&] {
          return Tensor::scalar(
              have_matched_neighbours(matrices, levels_of(builder, weights).data()));
        });
    return answer.values<bool>()[0];
  };
  return IntegerScheme::choose({.input = input,
                                .input_zero = layer.input_zero,
                                .weights = weights.dtype,
                                .weight_zeros = layer.weight_zeros,
                                .has_constant_weights = builder.is_constant(weights),
                                .by_channel = by_channel,
                                .are_paired = are_paired});
}

IntegerOutput::IntegerOutput(Lowering& lowering, const Group& group, const Shape& shape,
                             const AxisOrder& order, std::vector<View>& operands)
    : operand_(operands.size()) {
  const Term term = group.last().outputs[0];
  const View result = lowering.builder.allocate(lowering.trace.dtype(term), shape, order);
  operands.push_back(result);
  if (group.tail.empty()) {
    lowering.define(term, result);
  } else {
    tail_.emplace(lowering, group,
                  ProductResult{.view = result, .order = order, .takes_finish = false}, operands);
  }
}

View packed_levels(PlanBuilder& builder, const View& view, const IntegerScheme& scheme,
                   IntegerMatrices source) {
  if (!builder.is_constant(view)) {
    IntegerPacker packer(scheme, std::move(source));
    View result = builder.allocate(DType::Int32, {packer.size()});
    builder.emit("integer pack", {view, result},
                 [packer = std::move(packer)](const StepArguments& arguments) {
                   packer.run(arguments.operands[0],
                              reinterpret_cast<int32_t*>(arguments.operands[1]), arguments.pool);
                 });
    return result;
  }
  return builder.constant(
      cached_form(builder, view, WeightCache::Form::Integers, source.description(scheme), [&] {
        const Tensor stored = levels_of(builder, view);
        const std::byte* levels = stored.data();
        if (!scheme.is_matched()) {
          return packed_now(IntegerPacker(scheme, source), levels, builder.pool());
        }
        Tensor made;
        const auto allocate = [&](int64_t lanes) {
          made = allocate_lanes(lanes);
          return made.mutable_values<int32_t>().data();
        };
        pack_matched(scheme, source, levels, allocate, builder.pool());
        return made;
      }));
}

Tensor packed_now(const IntegerPacker& packer, const std::byte* levels, ThreadPool& pool) {
  Tensor made = allocate_lanes(packer.size());
  packer.run(levels, made.mutable_values<int32_t>().data(), pool);
  return made;
}

Tensor cached_form(PlanBuilder& builder, const View& view, WeightCache::Form form,
                   std::vector<int64_t> details, const std::function<Tensor()>& make) {
  details.push_back(view.offset);
  return builder.weights().get(Tensor(builder.storage(view)), form, std::move(details), make);
}

}  // namespace plumb
