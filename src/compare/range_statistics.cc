#include "compare/range_statistics.h"

#include "measure/in_parallel.h"

namespace plumb {

void RangeStatistics::add(const Value& value, const Tensor& elements, Shape shape) {
  if (only_narrow_ ? is_narrow_float(value.dtype) : is_lowerable(value.dtype)) {
    TensorFacts& facts = facts_[identity_of(value)];
    const Tensor floats = elements.converted(DType::Float32);
    const std::span<const float> values = floats.values<float>();
    facts.latest = {};
    facts.latest.add(
        pool_ != nullptr ? summarize(values, *pool_) : summarize(values.data(), values.size()),
        floats.size());
    facts.range.merge(facts.latest);
    facts.shape = std::move(shape);
  }
}

void RangeStatistics::before_run(const Graph& /*graph*/, const Tensors& /*inputs*/,
                                 ThreadPool& pool) {
  pool_ = &pool;
}

void RangeStatistics::after_node(const Graph& graph, const Node& node,
                                 std::span<Observed> results) {
  for (size_t i = 0; i < results.size(); ++i) {
    add(graph.value(node.outputs[i]), results[i].stored, results[i].shape());
  }
}

void RangeStatistics::add_constants(const Graph& graph) {
  for (const Value& value : graph.values()) {
    if (value.constant) {
      add(value, value.constant, value.constant.shape());
    }
  }
  for (const Node& node : graph.nodes()) {
    for (const GraphPtr& body : bodies_of(node)) {
      add_constants(*body);
    }
  }
}

void RangeStatistics::run(Workspace& workspace, Graph graph, const SampleIds& samples) {
  pool_ = &workspace.pool();
  add_constants(graph);
  const Engine engine = workspace.build(std::move(graph));
  workspace.observe(engine, samples, "Measuring ranges", *this, [&](const Sample& sample) {
    for (size_t i = 0; i < sample.inputs.size(); ++i) {
      add(engine.graph().value(engine.graph().inputs()[i]), sample.inputs[i],
          sample.inputs[i].shape());
    }
  });
}

void RangeStatistics::take(RangeStatistics& later) {
  for (auto& [name, more] : later.facts_) {
    TensorFacts& facts = facts_[name];
    facts.range.merge(more.range);
    facts.latest = more.latest;
    facts.shape = std::move(more.shape);
  }
  later.facts_.clear();
}

const TensorFacts& RangeStatistics::operator[](const Value& value) const {
  static const TensorFacts unseen;
  const auto found = facts_.find(identity_of(value));
  return found == facts_.end() ? unseen : found->second;
}

}  // namespace plumb
