#include "engine/vulkan/device_builder.h"

#include <algorithm>

#include "engine/vulkan/formula_writer.h"
#include "engine/weight_cache.h"
#include "support/error.h"
#include "support/limits.h"

namespace plumb::vulkan {
namespace {

/// A smaller constant is not worth an allocation on the device, and goes into each plan's table.
constexpr size_t kLeastSharedBytes = size_t{16} << 10U;

constexpr uint32_t kFirstFormConstant = 100;

/// A view without the repeats that broadcasting has put into its first `axes`.
View without_repeats(View view, size_t axes) {
  for (size_t axis = 0; axis < axes; ++axis) {
    view.shape[axis] = view.strides[axis] == 0 ? 1 : view.shape[axis];
  }
  return view;
}

size_t bytes_in(const View& view, DType dtype) {
  return static_cast<size_t>(view.size()) * size_of(dtype);
}

}  // namespace

DeviceBuilder::DeviceBuilder(const EngineOptions& options, ThreadPool& pool,
                             std::shared_ptr<Pipelines> pipelines, Scratch& scratch)
    : PlanBuilder(options, pool),
      pipelines_(std::move(pipelines)),
      program_(std::make_shared<Program>(pipelines_, scratch)) {}

View DeviceBuilder::allocate(DType dtype, const Shape& shape, const AxisOrder& order) {
  if (!allocates_on_device_) {
    return PlanBuilder::allocate(dtype, shape, order);
  }
  const size_t bytes = static_cast<size_t>(element_count(shape)) * size_of(dtype);
  return View::dense(add_buffer(Buffer::Place::Device, bytes), dtype, shape, order);
}

void DeviceBuilder::copy(const View& from, const View& to) {
  if (!is_on_device(to)) {
    PlanBuilder::copy(from, to);
  } else if (to.size() > 0) {
    launch(pointwise_launch("copy", to, {from},
                            [&](FormulaWriter& formula) { return formula.input(from); }));
  }
}

void DeviceBuilder::forget_copies(const View& view) {
  PlanBuilder::forget_copies(view);
  twins_.erase(view.buffer);
}

View DeviceBuilder::whole_buffer_of(const View& view) const {
  const auto size = static_cast<int64_t>(bytes_of(view.buffer) / size_of(view.dtype));
  return View::dense(view.buffer, view.dtype, {size}, {0});
}

View DeviceBuilder::on_device(const View& view) {
  if (!view || is_on_device(view) || is_constant(view)) {
    return view;
  }
  if (!twins_.contains(view.buffer)) {
    const OnDevice scope(*this);
    const View whole = whole_buffer_of(view);
    View twin = allocate(whole.dtype, whole.shape);
    pending_uploads_.push_back(whole);
    pending_.uploads.push_back({.buffer = twin.buffer, .bytes = bytes_of(twin.buffer)});
    // What an observer has seen returns to its type, so that the same shaders read it.
    if (const auto found = downloaded_from_.find(view.buffer); found != downloaded_from_.end()) {
      const View carried = std::exchange(twin, allocate(found->second, whole.shape));
      copy(carried, twin);
    }
    twins_[view.buffer] = twin;
  }
  View result = view;
  result.buffer = twins_[view.buffer].buffer;
  result.dtype = twins_[view.buffer].dtype;
  return result;
}

std::vector<View> DeviceBuilder::download(const std::vector<View>& views) {
  std::vector<View> operands;
  for (const View& view : views) {
    View dense = view;
    if (view.dtype != carrier_of(view.dtype) || !view.is_dense(row_major(view.rank())) ||
        bytes_in(view, view.dtype) != bytes_of(view.buffer)) {
      const OnDevice scope(*this);
      copy(view, dense = allocate(carrier_of(view.dtype), view.shape));
    }
    operands.push_back(PlanBuilder::allocate(dense.dtype, dense.shape, row_major(dense.rank())));
    twins_[operands.back().buffer] = dense;
    if (view.dtype != dense.dtype) {
      downloaded_from_[operands.back().buffer] = view.dtype;
    }
    pending_.downloads.push_back({.buffer = dense.buffer, .bytes = bytes_of(dense.buffer)});
  }
  std::vector<View> results = operands;
  operands.insert(operands.begin(), pending_uploads_.begin(), pending_uploads_.end());
  Step& step = emit("transfer", operands,
                    [program = program_, index = submissions_.size()](
                        const StepArguments& arguments) { program->run(index, arguments); });
  step.dispatches = std::exchange(pending_work_, {});
  for (const View& operand : operands) {
    step.transferred_bytes += static_cast<int64_t>(bytes_in(operand, operand.dtype));
  }
  submissions_.push_back(std::exchange(pending_, {}));
  pending_uploads_.clear();
  return results;
}

DType DeviceBuilder::stored_type(const View& view) const {
  const auto found = downloaded_from_.find(view.buffer);
  return view && found != downloaded_from_.end() ? found->second : PlanBuilder::stored_type(view);
}

bool DeviceBuilder::can_bind(size_t bytes) const {
  // Shaders count bytes in 32 bits, and elements in 31.
  return aligned(bytes) <= std::min<size_t>(adapter().limits().maxStorageBufferRange, INT32_MAX);
}

bool DeviceBuilder::can_bind(const View& view) const {
  return can_bind(is_constant(view)
                      ? bytes_in(without_repeats(view, view.rank()), stored_type(view))
                      : bytes_of(view.buffer));
}

Region DeviceBuilder::add_to_table(std::span<const std::byte> bytes) {
  Region region{.offset = table_.size(), .bytes = bytes.size()};
  table_.insert(table_.end(), bytes.begin(), bytes.end());
  table_.resize(aligned(table_.size()));
  return region;
}

/// A constant is uploaded in the order in which the shader walks it, and in its own type.
Region DeviceBuilder::bind_constant(Matrix& operand) {
  View& view = operand.view;
  const Constant source = constant_of(view);
  // Columns have one stride, so those that repeat only in part are written out.
  const auto repeats = [](const Extent& extent) { return extent.size == 1 || extent.stride == 0; };
  const bool is_one_column =
      std::ranges::all_of(view.extents(operand.row_axes(), view.rank()), repeats);
  View from = without_repeats(view, is_one_column ? view.rank() : operand.row_axes());
  from.dtype = source.dtype();
  const View to = View::dense(0, from.dtype, from.shape, row_major(from.rank()));
  view = to.broadcast_to(view.shape);

  const size_t bytes = bytes_in(to, to.dtype);
  const auto fill = [source, from, to](std::byte* into, ThreadPool& threads) {
    const Tensor all =
        from.size() < source.size() ? source.get(threads) : source.get_in_passing(threads);
    copy_between(from, to).run(all.data() + from.offset * size_of(from.dtype), into, threads);
  };
  if (bytes < kLeastSharedBytes) {
    std::vector<std::byte> elements(bytes);
    fill(elements.data(), pool());
    return add_to_table(elements);
  }
  // The cache holds tensors, so the buffer travels as one whose address is the buffer's own.
  const auto make = [device = pipelines_->device(), fill, bytes](ThreadPool& threads) {
    const auto buffer = upload(device, bytes, [&](std::byte* into) { fill(into, threads); });
    return Tensor::borrow(DType::UInt8, {static_cast<int64_t>(bytes)}, buffer.get(), buffer);
  };
  std::vector<int64_t> details = {reinterpret_cast<intptr_t>(pipelines_->device().get()),
                                  from.offset};
  for (const Extent& extent : merged(from.extents(0, from.rank()))) {
    details.insert(details.end(), {extent.size, extent.stride});
  }
  const Tensor held = weights()
                          .derive({{source},
                                   WeightCache::Form::OnDevice,
                                   std::move(details),
                                   DType::UInt8,
                                   static_cast<int64_t>(bytes),
                                   make},
                                  pool())
                          .get(pool());
  return {.weights = std::static_pointer_cast<const DeviceBuffer>(held.owner()), .bytes = bytes};
}

Region DeviceBuilder::bind(Matrix& operand) {
  View& view = operand.view;
  if (is_constant(view)) {
    return bind_constant(operand);
  }
  view = on_device(view);
  if (merged(view.extents(operand.row_axes(), view.rank())).size() > 1) {
    const OnDevice scope(*this);
    view = dense(view);
  }
  return {.buffer = view.buffer, .bytes = bytes_of(view.buffer)};
}

void DeviceBuilder::launch(Launch launch) {
  PipelineKey key{
      launch.shader, {{0, launch.threads}}, launch.formulas, launch.needs_full_subgroups};
  for (const int64_t constant : launch.constants) {
    key.constants.emplace(key.constants.size(), constant);
  }
  Dispatch dispatch{.workgroups = launch.workgroups};
  for (Matrix& operand : launch.operands) {
    const auto id = static_cast<uint32_t>(kFirstFormConstant + dispatch.operands.size());
    dispatch.operands.push_back(operand.view ? bind(operand) : Region{.bytes = 1});
    if (const size_t bytes = dispatch.operands.back().bytes; !can_bind(bytes)) {
      fail(ErrorKind::Limit,
           "a shader would read {}, which is more than {} can bind; try a smaller input",
           readable_size(static_cast<int64_t>(bytes)), adapter().info.name);
    }
    if (operand.view) {
      key.constants[id] = form_of(operand);
    }
  }
  dispatch.parameters = add_to_table(parameters_of(launch));
  dispatch.pipeline = pipelines_->get(key);
  pending_.dispatches.push_back(std::move(dispatch));
  pending_work_.push_back({std::move(launch.kernel), nodes(), launch.macs});
}

void DeviceBuilder::finish(Plan& plan) && {
  if (!submissions_.empty()) {
    program_->load(std::move(submissions_), table_);
    pipelines_->save();
  }
  std::move(*this).PlanBuilder::finish(plan);
}

}  // namespace plumb::vulkan
