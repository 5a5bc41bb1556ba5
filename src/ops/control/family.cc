// If, Loop and Scan.

#include "ops/array/gather.h"
#include "ops/control/body.h"
#include "ops/families.h"
#include "ops/nn/layer_rules.h"
#include "ops/registry.h"
#include "support/error.h"

namespace plumb {
namespace {

int64_t single_integer(const Tensor& value, std::string_view name) {
  require_single({value.dtype(), value.shape()}, name);
  return value.to_int64();
}

std::vector<DType> result_types(const Body& body, size_t first) {
  std::vector<DType> types;
  for (size_t i = first; i < body.result_count(); ++i) {
    types.push_back(body.result_type(i));
  }
  return types;
}

Tensors inputs_between(Inputs inputs, size_t first, size_t end) {
  Tensors tensors;
  for (size_t i = first; i < end; ++i) {
    tensors.push_back(inputs[i]);
  }
  return tensors;
}

/// What a body's iterations leave: its first results are carried on, and the others collected.
struct Progress {
  Progress(Tensors initial, const Body& body, BodyRunner& body_runner)
      : carried(std::move(initial)),
        collected(body.result_count() - carried.size()),
        runner(body_runner),
        first_iteration(runner.iterations()) {}

  void begin_iteration() {
    runner.count_iteration();
    runner.limits().require_iterations(runner.iterations() - first_iteration);
  }

  void record(const Tensors& results) {
    std::copy_n(results.begin(), carried.size(), carried.begin());
    for (size_t i = 0; i < collected.size(); ++i) {
      collected[i].push_back(results[carried.size() + i]);
      const auto bytes = static_cast<int64_t>(collected[i].back().byte_size());
      runner.limits().require_tensor(bytes * std::ssize(collected[i]), "what it collects");
      // Each is held twice in the end, when they are stacked.
      held_bytes += 2 * bytes + static_cast<int64_t>(sizeof(Tensor));
    }
    runner.limits().require_memory(held_bytes, "what it collects");
  }

  /// Copies, since after no iteration they are still inputs, whose memory may be only lent.
  Tensors final_values(size_t first) const {
    Tensors values;
    for (size_t i = first; i < carried.size(); ++i) {
      values.push_back(carried[i].clone());
    }
    return values;
  }

  Tensors carried;
  std::vector<Tensors> collected;
  BodyRunner& runner;
  int64_t first_iteration;
  int64_t held_bytes = 0;
};

class If final : public DynamicOp {
 public:
  explicit If(OpReader& reader)
      : DynamicOp(reader.spec()), then_(reader, "then_branch"), else_(reader, "else_branch") {
    then_.require_counts(0, output_count());
    else_.require_counts(0, output_count());
  }

  Traits traits() const override { return {.reads_bits = true}; }

  std::vector<DType> output_types(InputTypes inputs) const override {
    if (then_.own_input_count(inputs.size()) != 1 || else_.own_input_count(inputs.size()) != 1) {
      fail(ErrorKind::Malformed, "it must have exactly one input, the condition");
    }
    require_class(inputs, 0, TypeClass::Bool);
    for (size_t i = 0; i < output_count(); ++i) {
      if (!are_interchangeable(then_.result_type(i), else_.result_type(i))) {
        fail(ErrorKind::Malformed, "output {} is {} in one branch and {} in the other", i + 1,
             name_of(then_.result_type(i)), name_of(else_.result_type(i)));
      }
    }
    return result_types(then_, 0);
  }

  Tensors run(Inputs inputs, BodyRunner& runner) const override {
    return (single_integer(inputs[0], "cond") != 0 ? then_ : else_).run({}, inputs, runner);
  }

 private:
  Body then_;
  Body else_;
};

/// The node takes a trip count, a condition and initial values. The body takes the iteration's
/// number, the condition and the values, and gives the condition, the values and what is collected.
/// It ends when the body's condition is false, even if the node has no condition input.
class Loop final : public DynamicOp {
 public:
  explicit Loop(OpReader& reader) : DynamicOp(reader.spec()), body_(reader, "body") {}

  Traits traits() const override { return {.reads_bits = true}; }

  std::vector<DType> output_types(InputTypes inputs) const override {
    const size_t own_count = body_.own_input_count(inputs.size());
    const size_t parameters = std::max<size_t>(own_count, 2);
    body_.require_counts(parameters, parameters - 1);
    const InputTypes own = std::span(inputs.begin(), own_count);
    require_class(own, 0, TypeClass::Index);
    require_class(own, 1, TypeClass::Bool);
    for (size_t i = 1; i < parameters; ++i) {
      if (i > 1 && own[i] == DType::Undefined) {
        fail(ErrorKind::Malformed, "input {} is left out, but must give an initial value", i + 1);
      }
      body_.require_parameter(i, own[i]);
      body_.require_parameter(i, body_.result_type(i - 1));
    }
    return result_types(body_, 1);
  }

  Tensors run(Inputs inputs, BodyRunner& runner) const override {
    const Inputs own = std::span(inputs.begin(), body_.own_input_count(inputs.size()));
    const int64_t trips = own[0] ? single_integer(own[0], "M") : INT64_MAX;
    Progress progress(inputs_between(own, 1, body_.parameter_count()), body_, runner);
    Tensor& condition = progress.carried.front();
    if (!condition) {
      condition = Tensor::scalar(true);
    }
    for (int64_t trip = 0; trip < trips && single_integer(condition, "cond") != 0; ++trip) {
      progress.begin_iteration();
      Tensors arguments = progress.carried;
      arguments.front() = body_.as_parameter(1, condition);
      arguments.insert(arguments.begin(), body_.as_parameter(0, Tensor::scalar(trip)));
      progress.record(body_.run(std::move(arguments), inputs, runner));
    }
    Tensors outputs = progress.final_values(1);
    for (size_t i = 0; i < progress.collected.size(); ++i) {
      outputs.push_back(body_.stack(progress.carried.size() + i, progress.collected[i], 0));
    }
    return outputs;
  }

 private:
  Body body_;
};

/// The node takes initial states, then sequences. The body takes the states and one slice of each
/// sequence, and gives the states and what is collected. In opset 8, the node's first input holds
/// sequence lengths, and every tensor has a batch axis in front.
class Scan final : public DynamicOp {
 public:
  explicit Scan(OpReader& reader)
      : DynamicOp(reader.spec()), body_(reader, "body"), is_batched_(reader.opset() < 9) {
    const auto count = reader.require<int64_t>("num_scan_inputs");
    if (count < 1 || static_cast<size_t>(count) > body_.parameter_count()) {
      fail(ErrorKind::Malformed, "attribute 'num_scan_inputs' is {}, but must be from 1 to {}",
           count, body_.parameter_count());
    }
    state_count_ = body_.parameter_count() - static_cast<size_t>(count);
    body_.require_counts(body_.parameter_count(), state_count_);
    reading_ = read_traversals(reader, "scan_input_axes",
                               is_batched_ ? "directions" : "scan_input_directions",
                               static_cast<size_t>(count));
    writing_ = read_traversals(reader, "scan_output_axes", "scan_output_directions",
                               body_.result_count() - state_count_);
  }

  Traits traits() const override { return {.reads_bits = true}; }

  std::vector<DType> output_types(InputTypes inputs) const override {
    const size_t first = is_batched_ ? 1 : 0;
    body_.require_counts(std::max(body_.own_input_count(inputs.size()), first) - first, 0);
    for (size_t i = 0; i < body_.parameter_count(); ++i) {
      if (inputs[first + i] == DType::Undefined) {
        fail(ErrorKind::Malformed, "input {} is left out, but is required", first + i + 1);
      }
      body_.require_parameter(i, inputs[first + i]);
      if (i < state_count_) {
        body_.require_parameter(i, body_.result_type(i));
      }
    }
    return result_types(body_, 0);
  }

  Tensors run(Inputs inputs, BodyRunner& runner) const override {
    if (is_batched_) {
      return scan_batch(inputs, runner);
    }
    return scan(inputs_between(inputs, 0, body_.parameter_count()), inputs, runner);
  }

 private:
  struct Traversal {
    int64_t axis;
    bool is_backward;
  };

  static std::vector<Traversal> read_traversals(OpReader& reader, std::string_view axes_name,
                                                std::string_view directions_name, size_t count) {
    const auto axes = reader.get(axes_name, std::vector<int64_t>(count));
    const auto directions = reader.get(directions_name, std::vector<int64_t>(count));
    if (axes.size() != count || directions.size() != count) {
      fail(ErrorKind::Malformed, "attributes '{}' and '{}' must have length {}", axes_name,
           directions_name, count);
    }
    std::vector<Traversal> traversals;
    for (size_t i = 0; i < count; ++i) {
      traversals.push_back({axes[i], directions[i] != 0});
    }
    return traversals;
  }

  /// The length that all of `sequences` must share, each on its own axis.
  static int64_t common_length(std::span<const Tensor> sequences,
                               const std::vector<Traversal>& traversals) {
    const auto length_of = [&](size_t i) {
      return sequences[i].shape()[resolve_axis(traversals[i].axis, sequences[i].rank())];
    };
    for (size_t i = 1; i < sequences.size(); ++i) {
      if (length_of(i) != length_of(0)) {
        fail(ErrorKind::BadShape, "inputs of shapes {} and {} give {} and {} steps to scan",
             to_string(sequences[0].shape()), to_string(sequences[i].shape()), length_of(0),
             length_of(i));
      }
    }
    return length_of(0);
  }

  static Tensors slices_at(int64_t step, std::span<const Tensor> sequences,
                           const std::vector<Traversal>& traversals) {
    Tensors slices;
    for (size_t i = 0; i < sequences.size(); ++i) {
      const size_t axis = resolve_axis(traversals[i].axis, sequences[i].rank());
      const int64_t index = traversals[i].is_backward ? -1 - step : step;
      slices.push_back(take(sequences[i], axis, Tensor::scalar(index)));
    }
    return slices;
  }

  Tensors scan(const Tensors& own, Inputs inputs, BodyRunner& runner) const {
    const std::span<const Tensor> sequences = std::span(own).subspan(state_count_);
    const int64_t length = common_length(sequences, reading_);
    runner.limits().require_iterations(length);
    Progress progress(inputs_between(own, 0, state_count_), body_, runner);
    for (int64_t step = 0; step < length; ++step) {
      progress.begin_iteration();
      Tensors arguments = slices_at(step, sequences, reading_);
      arguments.insert(arguments.begin(), progress.carried.begin(), progress.carried.end());
      progress.record(body_.run(std::move(arguments), inputs, runner));
    }
    Tensors outputs = progress.final_values(0);
    for (size_t i = 0; i < writing_.size(); ++i) {
      Tensors& values = progress.collected[i];
      if (writing_[i].is_backward) {
        std::reverse(values.begin(), values.end());
      }
      outputs.push_back(body_.stack(state_count_ + i, values, writing_[i].axis));
    }
    return outputs;
  }

  Tensors scan_batch(Inputs inputs, BodyRunner& runner) const {
    const Tensors own = inputs_between(inputs, 1, 1 + body_.parameter_count());
    nn::require_least_rank("a scanned input", own.back().shape(), 2);
    for (const int64_t length : inputs[0] ? inputs[0].to_int64s() : std::vector<int64_t>()) {
      if (length != own.back().shape()[1]) {
        fail(ErrorKind::Unsupported,
             "sequences of different lengths are not supported; export with opset 9 or later");
      }
    }
    const std::vector<Traversal> by_item(own.size(), Traversal{0, false});
    const int64_t batch = common_length(own, by_item);
    Progress progress({}, body_, runner);
    for (int64_t item = 0; item < batch; ++item) {
      progress.begin_iteration();
      progress.record(scan(slices_at(item, own, by_item), inputs, runner));
    }
    Tensors outputs;
    for (size_t i = 0; i < progress.collected.size(); ++i) {
      outputs.push_back(body_.stack(i, progress.collected[i], 0));
    }
    return outputs;
  }

  Body body_;
  bool is_batched_;
  size_t state_count_ = 0;
  std::vector<Traversal> reading_;
  std::vector<Traversal> writing_;
};

}  // namespace

void add_control_ops(OpList& list) {
  list.add<If>("If", {1, Arity::kMany, Arity::kMany});
  list.add<Loop>("Loop", {0, Arity::kMany, Arity::kMany});
  list.add<Scan>("Scan", {0, Arity::kMany, Arity::kMany});
}

}  // namespace plumb
