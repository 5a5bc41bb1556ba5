#include "diagnose/traces/recorded_samples.h"

#include <algorithm>

#include "align/name_index.h"
#include "support/error.h"

namespace plumb::traces {
namespace {

class RecordedSamples final : public Samples {
 public:
  RecordedSamples(const Graph& graph, const Dump& dump) : names_(graph), dump_(dump) {
    for (const ValueId id : graph.inputs()) {
      inputs_.emplace_back(id, graph.value(id));
    }
  }

  size_t size() const override { return dump_.samples.size(); }

  Sample load(size_t index) const override {
    const DumpedSample& recorded = dump_.samples[index];
    const DumpedTensors tensors = recorded.load();
    Sample sample{.name = recorded.name, .origin = recorded.name};
    for (const auto& entry : inputs_) {
      const Value& input = entry.second;
      const auto found =
          std::find_if(tensors.begin(), tensors.end(), [&](const DumpedTensor& each) {
            return names_.find(each.name) == entry.first && each.typing != Typing::Bare &&
                   (is_float(each.tensor.dtype()) || !is_float(input.dtype)) &&
                   (!input.declared || fits(*input.declared, each.tensor.shape()));
          });
      if (found == tensors.end()) {
        fail(ErrorKind::Usage,
             "the traces do not hold the input '{}' in its own type and shape; name the data that "
             "they were made from with <<input PATH>>",
             input.name);
      }
      sample.inputs.push_back(found->tensor.converted(input.dtype));
    }
    return sample;
  }

  std::vector<std::string> notes() const override {
    return {"without <<input>>, the recorded inputs were trusted, and so are unchecked"};
  }

 private:
  NameIndex names_;
  const Dump& dump_;
  std::vector<std::pair<ValueId, Value>> inputs_;
};

}  // namespace

std::unique_ptr<Samples> recorded_samples(const Graph& graph, const Dump& dump) {
  return std::make_unique<RecordedSamples>(graph, dump);
}

}  // namespace plumb::traces
