// Steps whose inputs are all constants. Their results go through the weight cache, so that they are
// computed once and not for every plan, and the forms made from them are found again too.

#include <algorithm>

#include "engine/lowering.h"
#include "engine/planner.h"
#include "engine/weight_cache.h"
#include "ops/evaluate.h"
#include "ops/microsoft/packed_weights.h"
#include "ops/quantized/quantize.h"
#include "ops/registry.h"

namespace plumb {
namespace {

using Details = std::vector<int64_t>;

// These write values so that no two lists of them read alike.

void describe_bytes(const void* data, size_t bytes, Details& details) {
  details.push_back(static_cast<int64_t>(bytes));
  const size_t start = details.size();
  details.resize(start + bytes / sizeof(int64_t) + 1);
  std::copy_n(static_cast<const char*>(data), bytes, reinterpret_cast<char*>(&details[start]));
}

template <typename T>
void describe(const T& value, Details& details) {
  describe_bytes(&value, sizeof(value), details);
}

void describe(const std::string& text, Details& details) {
  describe_bytes(text.data(), text.size(), details);
}

template <typename T>
void describe(const std::vector<T>& list, Details& details) {
  details.push_back(std::ssize(list));
  for (const T& item : list) {
    describe(item, details);
  }
}

void describe(const Tensor& tensor, Details& details) {
  describe(tensor.dtype(), details);
  describe(tensor.shape(), details);
  describe_bytes(tensor.data(), tensor ? tensor.byte_size() : 0, details);
}

void describe(const OpSpec& spec, Details& details) {
  describe(spec.type, details);
  describe(spec.domain, details);
  details.insert(details.end(), {spec.opset, static_cast<int64_t>(spec.accumulator),
                                 static_cast<int64_t>(spec.output_count),
                                 spec.attributes.end() - spec.attributes.begin()});
  for (const Attribute& attribute : spec.attributes) {
    describe(attribute.name, details);
    describe(attribute.value.index(), details);
    std::visit([&](const auto& value) { describe(value, details); }, attribute.value);
  }
}

/// An input of a step, as a dense stretch of a constant.
struct FoldedInput {
  Operand operand;
  Constant storage;
  int64_t offset = 0;

  Tensor elements(ThreadPool& pool) const {
    const bool is_whole = element_count(operand.shape) == storage.size();
    const Tensor all = is_whole ? storage.get_in_passing(pool) : storage.get(pool);
    const std::byte* first = all.data() + static_cast<size_t>(offset) * size_of(all.dtype());
    return Tensor::borrow(all.dtype(), operand.shape, first, all.owner()).converted(operand.dtype);
  }
};

class Folding {
 public:
  Folding(Lowering& lowering, const Trace::Step& step) : op_(step.op) {
    for (const Term term : step.inputs) {
      const Operand& operand = lowering.trace[term];
      const View view = lowering.builder.dense(lowering.view(term));
      inputs_.push_back({{operand.dtype, operand.shape},
                         view ? lowering.builder.constant_of(view) : Constant(),
                         view.offset});
    }
    for (const Term term : step.outputs) {
      results_.push_back(lowering.trace[term]);
    }
  }

  std::vector<Operand> evaluate(ThreadPool& pool) const {
    std::vector<Operand> operands;
    for (const FoldedInput& input : inputs_) {
      operands.push_back(input.operand);
      operands.back().value = input.operand ? input.elements(pool) : Tensor();
    }
    std::vector<Operand> results = results_;
    evaluate_known(*op_, operands, results);
    return results;
  }

  WeightCache::Recipe recipe(size_t output, ThreadPool& pool) const {
    WeightCache::Recipe recipe{
        .details = {static_cast<int64_t>(output), std::ssize(inputs_)},
        .dtype = results_[output].dtype,
        .size = element_count(results_[output].shape),
        .make = [*this, output](ThreadPool& threads) { return evaluate(threads)[output].value; }};
    describe(op_->spec(), recipe.details);
    const FoldedInput& largest = *std::max_element(
        inputs_.begin(), inputs_.end(),
        [](const auto& a, const auto& b) { return a.storage.size() < b.storage.size(); });
    recipe.sources = {largest.storage};
    for (const FoldedInput& input : inputs_) {
      const bool is_by_value = &input != &largest && is_made_anew(input);
      recipe.details.insert(recipe.details.end(), {static_cast<int64_t>(input.operand.dtype),
                                                   is_by_value ? -1 : input.offset});
      describe(input.operand.shape, recipe.details);
      if (is_by_value) {
        describe(input.elements(pool), recipe.details);
      } else if (input.operand) {
        recipe.sources.push_back(input.storage);
      }
    }
    return recipe;
  }

 private:
  /// Each trace makes its own small constants, and each quantized variant of a model its own
  /// scales, so their addresses would not be met again.
  bool is_made_anew(const FoldedInput& input) const {
    const bool is_scale = (is_quantize(*op_) || is_dequantize(*op_)) && input.operand.rank() <= 1;
    return input.operand && !input.storage.is_derived() &&
           (is_scale || input.storage.size() <= kSmallTensor);
  }

  std::shared_ptr<const PlainOp> op_;
  std::vector<FoldedInput> inputs_;
  std::vector<Operand> results_;
};

/// An operator that the registry cannot make may do more than its spec says.
bool is_known_by_spec(const Op& op) {
  return find_op(op.spec().domain, op.type()) != nullptr;
}

}  // namespace

bool is_folded_lazily(const Trace& trace, const Trace::Step& step) {
  const Op& op = *step.op;
  const bool cannot_fail = op.traits().role == Role::Pointwise || is_dequantize(op) ||
                           op_of<UnpackedWeights>(step) != nullptr;
  return cannot_fail && is_known_by_spec(op) && is_float(trace.dtype(step.outputs[0])) &&
         element_count(trace.shape(step.outputs[0])) > kSmallTensor;
}

void fold_step(Lowering& lowering, const Trace::Step& step) {
  const Trace& trace = lowering.trace;
  PlanBuilder& builder = lowering.builder;
  if (lower_to_view(lowering, step)) {
    return;
  }
  const Term first = step.outputs[0];
  if (step.op->is("Cast") && carrier_of(trace.dtype(step.inputs[0])) == DType::Float32 &&
      is_narrow_float(trace.dtype(first))) {
    lowering.define(first, builder.rounded(lowering.view(step.inputs[0]), trace.dtype(first)));
    return;
  }
  const Folding folding(lowering, step);
  if (!is_known_by_spec(*step.op)) {
    const std::vector<Operand> results = folding.evaluate(builder.pool());
    for (size_t i = 0; i < results.size(); ++i) {
      lowering.define(step.outputs[i], builder.constant(results[i].value));
    }
    return;
  }
  for (size_t i = 0; i < step.outputs.size(); ++i) {
    const Constant result =
        builder.weights().derive(folding.recipe(i, builder.pool()), builder.pool());
    if (!is_folded_lazily(trace, step)) {
      result.get(builder.pool());  // so that a failure names this node, and not one that reads it
    }
    lowering.define(step.outputs[i], builder.constant(result, trace.shape(step.outputs[i])));
  }
  if (is_folded_lazily(trace, step)) {
    FoldedStep origin{step.op};
    for (const Term input : step.inputs) {
      origin.inputs.push_back(lowering.view(input));
    }
    builder.set_origin(lowering.view(first), std::move(origin));
  }
}

}  // namespace plumb
