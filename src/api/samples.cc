#include "api/requests.h"
#include "data/decoder_inputs.h"
#include "data/input_spec.h"
#include "data/open_samples.h"

namespace plumb::api {
namespace {

/// The caller's samples, held to the same rules as those in files.
class CallersSamples final : public OpenedSamples {
 public:
  CallersSamples(const Graph& graph, const v1::Data& data)
      : data_(data),
        bindings_(bindings_of(graph, graph.inputs())),
        specs_(input_specs(graph, {})),
        decoder_(find_decoder(graph)) {
    if (data.count() == 0 || !data.loader()) {
      fail(ErrorKind::Usage, "the data must have a loader, and at least one sample");
    }
  }

  size_t size() const override { return data_.count(); }

  std::string name(size_t index) const override { return fmt::format("sample_{}", index); }
  std::vector<std::string> files() const override { return {}; }

  Sample load(size_t index) const override {
    const v1::Tensors given = data_.loader()(index);
    Sample sample{name(index), fmt::format("sample {}", index)};
    within(sample.origin, [&] {
      sample.inputs = in_order(named(given), bindings_, decoder_ ? &*decoder_ : nullptr);
      for (size_t i = 0; i < specs_.size(); ++i) {
        // A copy, since the loader may use its memory again for the next sample.
        if (Tensor& input = sample.inputs[i]) {
          input = fit_to_input(input, specs_[i], /*round_to_narrow=*/true, notes_).clone();
        }
      }
      sample.inputs = decoder_ ? complete_inputs(*decoder_, sample.inputs) : sample.inputs;
    });
    return sample;
  }

  std::vector<std::string> notes() const override { return notes_.list(); }

 private:
  v1::Tensors named(const v1::Tensors& given) const {
    if (decoder_ || given.size() != 1 || !given.begin()->first.empty()) {
      return given;
    }
    if (bindings_.size() != 1) {
      fail(ErrorKind::Usage, "it is one array without a name, but the model has {} inputs{}",
           bindings_.size(), specs_.empty() ? "" : specs_.front().if_missing);
    }
    return {{bindings_.front().name, given.begin()->second}};
  }

  const v1::Data& data_;
  std::vector<v1::Binding> bindings_;
  std::vector<InputSpec> specs_;
  std::optional<DecoderBindings> decoder_;
  mutable Notes notes_;
};

}  // namespace

jobs::DataSource source_of(const v1::Data& data) {
  if (!data.loader() && data.count() == 0) {
    return {data.paths()};
  }
  return {.open = [&data](const Graph& graph) {
    return std::make_unique<CallersSamples>(graph, data);
  }};
}

}  // namespace plumb::api
