#include "cli/shape_errors.h"

#include <set>

#include "cli/options.h"
#include "shapes/explain.h"
#include "support/error.h"

namespace plumb::cli {

Sample telling_sample(const Graph& graph, const Samples& samples, size_t most) {
  std::set<std::vector<Shape>> walked;
  for (size_t i = 0; i < std::min(samples.size(), most); ++i) {
    Sample sample = samples.load(i);
    std::vector<Shape> shapes;
    for (const Tensor& input : sample.inputs) {
      shapes.push_back(input.shape());
    }
    if (walked.insert(shapes).second && ShapeWalk(graph, operands_of(sample.inputs)).failure()) {
      return sample;
    }
  }
  return samples.load(0);
}

std::vector<Finding> explain_shape_error(const Arguments& arguments) {
  try {
    // As it was read, so that the findings are about the user's own nodes.
    const Model model = load_model_to_describe(arguments);
    const Graph& graph = model.graph;
    const auto samples = open_samples(graph, chosen_data(arguments, model));
    const Sample sample = telling_sample(graph, *samples, samples->size());
    std::vector<Finding> findings =
        shapes::explain_failure(ShapeWalk(graph, operands_of(sample.inputs))).findings;
    for (Finding& finding : findings) {
      finding.sample = sample.origin;
    }
    return findings;
  } catch (const Error&) {
    return {};  // It lies in the files themselves, and the command's own error has said so.
  }
}

}  // namespace plumb::cli
