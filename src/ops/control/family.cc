// If, Loop and Scan.

#include "ops/array/gather.h"
#include "ops/control/body.h"
#include "ops/families.h"
#include "ops/registry.h"
#include "support/error.h"
#include "support/text.h"

namespace plumb {
namespace {

int64_t single_integer(const Tensor& value, std::string_view name) {
  require_single({value.dtype(), value.shape()}, name);
  return value.to_int64();
}

[[noreturn]] void fail_as_endless() {
  fail(ErrorKind::Limit, "it does not end within the limit of {} iterations",
       with_commas(kMaxIterations));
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
  Progress(Tensors initial, const Body& body)
      : carried(std::move(initial)), collected(body.result_count() - carried.size()) {}

  void record(const Tensors& results) {
    std::copy_n(results.begin(), carried.size(), carried.begin());
    for (size_t i = 0; i < collected.size(); ++i) {
      collected[i].push_back(results[carried.size() + i]);
    }
  }

  Tensors carried;
  std::vector<Tensors> collected;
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
    const int64_t trips = own[0] ? single_integer(own[0], "M") : kMaxIterations + 1;
    Progress progress(inputs_between(own, 1, body_.parameter_count()), body_);
    Tensor& condition = progress.carried.front();
    if (!condition) {
      condition = Tensor::scalar(true);
    }
    for (int64_t trip = 0; trip < trips && single_integer(condition, "cond") != 0; ++trip) {
      if (trip == kMaxIterations) {
        fail_as_endless();
      }
      Tensors arguments = progress.carried;
      arguments.insert(arguments.begin(), Tensor::scalar(trip));
      progress.record(body_.run(std::move(arguments), inputs, runner));
    }
    Tensors outputs;
    for (size_t i = 1; i < progress.carried.size(); ++i) {
      // After no iteration it is still an input, whose memory may be only lent.
      outputs.push_back(progress.carried[i].clone());
    }
    for (size_t i = 0; i < progress.collected.size(); ++i) {
      outputs.push_back(body_.stack(progress.carried.size() + i, progress.collected[i], 0));
    }
    return outputs;
  }

 private:
  Body body_;
};

}  // namespace

void add_control_ops(OpList& list) {
  list.add<If>("If", {1, Arity::kMany, Arity::kMany});
  list.add<Loop>("Loop", {0, Arity::kMany, Arity::kMany});
}

}  // namespace plumb
