#include "jobs/caffe_sizes.h"

#include "data/input_spec.h"
#include "support/text.h"
#include "targets/targets.h"

namespace plumb::jobs {
namespace {

enum class OpenAxes : uint8_t { None, Batch, BatchAndImage };

/// The first sample, if it fits the graph's inputs once some of their sizes are open.
std::optional<Tensors> first_sample(const Graph& graph, const Job& job, OpenAxes open_axes) {
  Graph opened(graph.opset(), graph.limits());
  std::vector<ValueId> inputs;
  for (const ValueId id : graph.inputs()) {
    Value input = graph.value(id);
    for (size_t axis = 0; input.declared && axis < input.declared->size(); ++axis) {
      if (axis == 0 ? open_axes != OpenAxes::None
                    : axis > 1 && open_axes == OpenAxes::BatchAndImage) {
        (*input.declared)[axis] = {};
      }
    }
    inputs.push_back(opened.add_value(std::move(input)));
  }
  opened.set_inputs(std::move(inputs));
  try {
    const DataSource& data = job.request().data;
    return (data.open ? data.open(opened)
                      : open_samples(opened, job.data_options(data, /*rounds=*/false)))
        ->load(0)
        .inputs;
  } catch (const Error&) {
    return std::nullopt;  // If no size suits it, the job says why when it reads the data.
  }
}

std::optional<Tensors> sample_of_other_size(const Graph& graph, const Job& job) {
  if (!job.request().data.is_given() || !job.request().shapes.empty() ||
      first_sample(graph, job, OpenAxes::None)) {
    return std::nullopt;
  }
  const std::optional<Tensors> rebatched = first_sample(graph, job, OpenAxes::Batch);
  return rebatched ? rebatched : first_sample(graph, job, OpenAxes::BatchAndImage);
}

}  // namespace

Model load_caffe_for_data(const Job& job, LoadOptions options) {
  const std::string& path = job.request().model.path;
  for (const std::string& request : job.request().shapes) {
    options.input_shapes.insert(
        within(fmt::format("<<shape {}>>", request), [&] { return parse_shape_request(request); }));
  }
  Model model = load_model_or_project(path, options);
  const std::optional<Tensors> sample = sample_of_other_size(model.graph, job);
  if (!sample) {
    return model;
  }
  std::vector<std::string> changes;
  for (size_t i = 0; i < sample->size(); ++i) {
    const Value& input = model.graph.value(model.graph.inputs()[i]);
    const Shape& shape = (*sample)[i].shape();
    options.input_shapes[input.name] = shape;
    if (input.declared && !fits(*input.declared, shape)) {
      changes.push_back(fmt::format("'{}' is {} where the .prototxt has {}", input.name,
                                    to_string(shape), to_string(*input.declared)));
    }
  }
  model = Model();  // Free the weights before reading them again.
  model = within("the network does not take the data's size, for " + listed(changes),
                 [&] { return load_model_or_project(path, options); });
  model.notes.push_back(
      fmt::format("The network was reshaped to the first sample: {}.", listed(changes)));
  return model;
}

}  // namespace plumb::jobs
