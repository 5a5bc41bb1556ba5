#include "engine/cpu/integer_operands.h"
#include "engine/cpu/integer_square.h"
#include "engine/cpu/links.h"
#include "kernels/integer_product.h"

namespace plumb {
namespace {

LoweredLink lower_depthwise_levels(const LinkSite& site, const View& image) {
  const size_t input = site.add(image);
  const IntegerOutput output(site.lowering, site.group, site.shape, channels_last(image.rank()),
                             site.operands);
  return {[=, depthwise = sliding_depthwise(site.lowering, *site.group.head, site.link.window),
           pixels = site.link.shape.pixels, pitch = image.size() / image.shape[0]](
              const Chain::Task& task, const StepArguments& arguments) {
    for (int64_t y = task.begin; y < task.end; ++y) {
      depthwise.run_line(arguments.operands[input] + task.input_index * pitch, task.ring, y,
                         output.results(arguments), (task.place + y - task.begin) * pixels);
    }
  }};
}

LoweredLink lower_pointwise_levels(const LinkSite& site, const View& image) {
  PlanBuilder& builder = site.lowering.builder;
  const IntegerLayer::Parameters& layer = op_of<IntegerLayer>(*site.group.head)->parameters();
  const View weights = site.lowering.view(site.group.head->inputs[1]);
  const int64_t depth = image.shape[1];
  const IntegerMatrices filters = filter_matrices(layer, weights, 1);
  const IntegerScheme scheme = choose_scheme(builder, layer, image.dtype, weights, filters);
  const LinkShape shape = site.link.shape;
  const IntegerProduct product(
      scheme,
      {.rows = {{shape.lines * shape.pixels, depth}}, .depth = depth, .columns = shape.channels},
      layer.rule, 1);

  const size_t input = site.add(image);
  site.add(packed_levels(builder, weights, scheme, filters));
  const IntegerOutput output(site.lowering, site.group, site.shape, channels_last(image.rank()),
                             site.operands);
  return {[=, zero = layer.input_zero, lines = image.shape[2]](const Chain::Task& task,
                                                               const StepArguments& arguments) {
    // Its windows do not overlap, so a ring starts afresh for each task, and never wraps.
    const int64_t line = task.input_index * lines + task.ring.slot(task.begin);
    product.run({arguments.operands[input] + line * shape.pixels * depth,
                 reinterpret_cast<const int32_t*>(arguments.operands[input + 1]),
                 output.results(arguments), zero},
                task.place * shape.pixels, (task.end - task.begin) * shape.pixels);
  }};
}

}  // namespace

LoweredLink lower_integer_link(const LinkSite& site) {
  const View levels = site.lowering.view(site.group.head->inputs[0]);
  const View image = site.lowering.builder.in_order(levels, channels_last(levels.rank()));
  return site.link.kind == ChainLink::Kind::IntegerDepthwise ? lower_depthwise_levels(site, image)
                                                             : lower_pointwise_levels(site, image);
}

}  // namespace plumb
