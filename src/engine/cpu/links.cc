#include "engine/cpu/links.h"

#include "engine/cpu/products.h"
#include "kernels/gemm_strip.h"
#include "kernels/thin_conv.h"
#include "kernels/thread_pool.h"

namespace plumb {
namespace {

using LinkKind = ChainLink::Kind;
using LineFunction = std::function<void(const LineTask&)>;

View readable_image(PlanBuilder& builder, const View& image, LinkKind kind) {
  if (kind != LinkKind::Thin) {
    return with_contiguous_channels(builder, image);
  }
  const bool is_interleaved = image.is_contiguous(1) && image.strides[3] == image.shape[1];
  return is_interleaved || image.strides[3] == 1 ? image : builder.dense(image);
}

View weights_of(const LinkSite& site) {
  if (site.link.kind == LinkKind::MaxPool) {
    return {};
  }
  PlanBuilder& builder = site.lowering.builder;
  const View weights = site.lowering.view(site.group.head->inputs[1]);
  return site.link.kind == LinkKind::Depthwise ? filters_by_tap(builder, weights)
                                               : packed_filters(builder, weights, 1);
}

/// A 1x1 convolution, without stride or padding.
LineFunction multiply_lines(const LinkShape& shape, const View& image, int64_t result_stride) {
  const Panels panels = Panels::of(image.shape[1], shape.channels);
  return [=, line_stride = image.strides[2],
          pixel_stride = image.strides[3]](const LineTask& task) {
    // Its windows do not overlap, so a ring starts afresh for each task, and never wraps.
    const int64_t lines = line_stride == shape.pixels * pixel_stride ? task.end - task.begin : 1;
    for (int64_t line = task.begin; line < task.end; line += lines) {
      const int64_t offset = (line - task.begin) * shape.pixels * result_stride;
      multiply_strips({.a = task.input + task.ring.slot(line) * line_stride,
                       .a_stride = pixel_stride,
                       .rows = lines * shape.pixels,
                       .depth = panels.depth,
                       .b = task.weights,
                       .c = task.output + offset,
                       .c_stride = result_stride,
                       .finish = task.finish.from(offset, 0)},
                      panels);
    }
  };
}

struct LineKernel {
  LineFunction run;
  int64_t scratch_size = 0;
};

LineKernel kernel_of(const ChainLink& link, const View& image, int64_t result_stride) {
  if (link.kind == LinkKind::Pointwise) {
    return {multiply_lines(link.shape, image, result_stride)};
  }
  const SlidingWindow window = sliding_window(
      link.kind == LinkKind::MaxPool ? SlidingWindow::Kind::Max : SlidingWindow::Kind::Weighted,
      link.window, image);
  if (link.kind == LinkKind::Thin) {
    const ThinConv conv(window, image.strides[1], link.shape.channels, result_stride);
    return {[conv](const LineTask& task) { conv.run(task); }, conv.scratch_size()};
  }
  return {[window](const LineTask& task) { window.run(task); }};
}

LoweredLink lower_layer_link(const LinkSite& site) {
  Lowering& lowering = site.lowering;
  const Trace::Step& step = *site.group.head;
  const LinkKind kind = site.link.kind;
  const View image = readable_image(lowering.builder, lowering.view(step.inputs[0]), kind);
  ProductResult result =
      site.may_leave_gaps && (kind == LinkKind::Pointwise || kind == LinkKind::Thin)
          ? conv_result_with_gaps(lowering, site.group)
          : conv_result(lowering, step, site.shape);
  result.takes_residual = result.takes_residual && site.is_last && kind != LinkKind::Depthwise;
  const size_t first = site.add(image);
  site.add(weights_of(site));
  site.add(result.view);
  std::optional<Tail> tail;
  if (kind == LinkKind::MaxPool) {
    lowering.define(step.outputs[0], result.view);
  } else {
    tail.emplace(lowering, site.group, result, site.operands);
  }

  const LinkShape shape = site.link.shape;
  const int64_t stride = shape.channels + result.gap;
  const auto [kernel, scratch_size] = kernel_of(site.link, image, stride);
  const auto run = [=, kernel = kernel, image_stride = image.strides[0]](
                       const Chain::Task& task, const StepArguments& arguments) {
    const Region region{task.place * shape.pixels, (task.end - task.begin) * shape.pixels, 0,
                        shape.channels};
    float* buffer = arguments.floats(first + 2);
    kernel({task.begin, task.end, arguments.floats(first) + task.input_index * image_stride,
            task.ring, arguments.floats(first + 1), buffer + region.row * stride,
            tail ? tail->finish(arguments).from(region.row * stride, 0) : Finish(), task.scratch});
    if (tail) {
      tail->epilogue(arguments).run(buffer, region);
    }
  };
  return {run, scratch_size};
}

/// It is never the last link, and reads its inputs where they lie whole.
LoweredLink lower_formula_link(const LinkSite& site) {
  Lowering& lowering = site.lowering;
  const Term term = site.group.last().outputs[0];
  const View ring = lowering.builder.allocate(lowering.trace.dtype(term), site.shape,
                                              channels_last(site.shape.size()));
  const size_t first = site.add(ring);
  Pointwise pointwise = bind_to_pixels(lowering, site.group, site.operands);
  lowering.define(term, ring);
  return {[first, shape = site.link.shape, pointwise = std::move(pointwise)](
              const Chain::Task& task, const StepArguments& arguments) {
    const Region region{(task.image * shape.lines + task.begin) * shape.pixels,
                        (task.end - task.begin) * shape.pixels, 0, shape.channels};
    pointwise.run(arguments.operands + first + 1, region,
                  {arguments.operands[first], task.place * shape.line_size(), shape.channels});
  }};
}

/// Its ring holds each line as a run for each channel, which is how a ThinConv reads it best.
LoweredLink lower_planes_link(const LinkSite& site) {
  struct Part {
    size_t source;  // among the operands, and then its place in the ring
    int64_t image_stride;
    int64_t line_stride;
    StridedCopy copy_line;
  };
  Lowering& lowering = site.lowering;
  const View ring = lowering.builder.allocate(DType::Float32, site.shape, {0, 2, 1, 3});
  const auto first_line = [](const View& view) { return view.sliced(0, 0, 1).sliced(2, 0, 1); };
  std::vector<Part> parts;
  int64_t channel = 0;
  for (const Term input : site.group.head->inputs) {
    const View part = lowering.view(input);
    const View place = ring.sliced(1, channel, part.shape[1]);
    parts.push_back({site.add(part), part.strides[0], part.strides[2],
                     copy_between(first_line(part), first_line(place))});
    site.add(place);
    channel += part.shape[1];
  }
  lowering.define(site.group.head->outputs[0], ring);
  return {[parts, line_size = site.link.shape.line_size()](const Chain::Task& task,
                                                           const StepArguments& arguments) {
    ThreadPool this_thread(1);
    for (int64_t y = task.begin; y < task.end; ++y) {
      for (const Part& part : parts) {
        const float* from =
            arguments.floats(part.source) + task.image * part.image_stride + y * part.line_stride;
        float* to = arguments.floats(part.source + 1) + (task.place + y - task.begin) * line_size;
        part.copy_line.run(reinterpret_cast<const std::byte*>(from),
                           reinterpret_cast<std::byte*>(to), this_thread);
      }
    }
  }};
}

}  // namespace

LoweredLink lower_float_link(const LinkSite& site) {
  if (site.link.kind == LinkKind::Planes) {
    return lower_planes_link(site);
  }
  return site.link.kind == LinkKind::Formula ? lower_formula_link(site) : lower_layer_link(site);
}

}  // namespace plumb
