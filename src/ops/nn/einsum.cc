#include <array>
#include <cctype>

#include "ops/nn/family.h"
#include "ops/nn/layer_rules.h"
#include "ops/nn/layer_terms.h"
#include "ops/registry.h"
#include "support/error.h"
#include "support/text.h"

namespace plumb {
namespace {

/// One character for each axis. The axes of an ellipsis get digits and signs, which no equation
/// can hold: the last one is kEllipsisLabels.back().
using Labels = std::string;

constexpr std::string_view kEllipsis = "...";
constexpr std::string_view kEllipsisLabels = "0123456789:;<=>?";
static_assert(kEllipsisLabels.size() == kMaxRank);

bool has(const Labels& labels, char label) {
  return labels.find(label) != Labels::npos;
}

Labels among(Labels labels, const Labels& others) {
  std::erase_if(labels, [&](char label) { return !has(others, label); });
  return labels;
}

Labels without(Labels labels, const Labels& others) {
  std::erase_if(labels, [&](char label) { return has(others, label); });
  return labels;
}

/// One operand's part of an equation: letters, perhaps with an ellipsis among them.
class Subscripts {
 public:
  explicit Subscripts(const std::string& text)
      : text_(text), letters_(text), ellipsis_(text.find(kEllipsis)) {
    if (ellipsis_ != Labels::npos) {
      letters_.erase(ellipsis_, kEllipsis.size());
    }
    if (!std::all_of(letters_.begin(), letters_.end(),
                     [](unsigned char c) { return std::isalpha(c) != 0; })) {
      fail(ErrorKind::Malformed, "'{}' in the equation must be letters and at most one '...'",
           text);
    }
  }

  const Labels& letters() const { return letters_; }

  /// How many axes of `shape` the ellipsis stands for.
  size_t ellipsis_rank(const Shape& shape) const {
    if (shape.size() < letters_.size() ||
        (shape.size() > letters_.size() && ellipsis_ == Labels::npos)) {
      fail(ErrorKind::BadShape, "'{}' in the equation does not fit an input of shape {}", text_,
           to_string(shape));
    }
    return shape.size() - letters_.size();
  }

  Labels labels(size_t ellipsis_rank) const {
    Labels all = letters_;
    if (ellipsis_ != Labels::npos) {
      all.insert(ellipsis_, kEllipsisLabels.substr(kMaxRank - ellipsis_rank));
    }
    return all;
  }

 private:
  std::string text_;
  Labels letters_;
  size_t ellipsis_;
};

/// Without an arrow, the result has the letters that appear once, in alphabetical order.
Subscripts implied_result(const Labels& letters) {
  Labels single = letters;
  std::erase_if(single, [&](char label) { return letters.find(label) != letters.rfind(label); });
  std::sort(single.begin(), single.end());
  return Subscripts(std::string(kEllipsis) + single);
}

struct Factor {
  Term term;
  Labels labels;
};

/// Spells out one einsum, a pair of factors at a time.
class Contraction {
 public:
  explicit Contraction(Trace& trace) : trace_(trace) { sizes_.fill(1); }

  /// Takes in an input. Its axes of size one are dropped, which is all that broadcasting needs.
  Factor admit(Term term, const Labels& labels) {
    const Shape& shape = trace_.shape(term);
    Labels kept;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == 1) {
        continue;
      }
      int64_t& size = sizes_[static_cast<unsigned char>(labels[axis])];
      if (size != 1 && size != shape[axis]) {
        fail(ErrorKind::BadShape,
             "axis {} of the input of shape {} must have size {}, as its label has elsewhere", axis,
             to_string(shape), size);
      }
      size = shape[axis];
      kept += labels[axis];
    }
    return on_diagonals({trace_.reshape(term, shape_of(kept)), kept});
  }

  /// The product of two factors, summed over every label that is not `needed` later.
  Factor multiply(Factor a, Factor b, const Labels& needed) {
    a = summed(a, needed + b.labels);
    b = summed(b, needed + a.labels);
    const Labels shared = among(a.labels, b.labels);
    const Labels batch = among(shared, needed);
    const Labels inner = without(shared, needed);
    const Labels rows = without(a.labels, shared);
    const Labels columns = without(b.labels, shared);
    const Term left = arranged(a, batch + rows + inner, {count(batch), count(rows), count(inner)});
    const Term right =
        arranged(b, batch + inner + columns, {count(batch), count(inner), count(columns)});
    const Term product = trace_.apply(inner.empty() ? "Mul" : "MatMul", {left, right});
    const Labels labels = batch + rows + columns;
    return {trace_.reshape(product, shape_of(labels)), labels};
  }

  Term finish(const Factor& factor, const Labels& result) {
    return arranged(summed(factor, result), among(result, factor.labels), shape_of(result));
  }

 private:
  Shape shape_of(const Labels& labels) const {
    Shape shape;
    for (const unsigned char label : labels) {
      shape.push_back(sizes_[label]);
    }
    return shape;
  }

  int64_t count(const Labels& labels) const { return element_count(shape_of(labels)); }

  /// `factor` with its axes in the order of `labels`, and then reshaped.
  Term arranged(const Factor& factor, const Labels& labels, const Shape& shape) {
    Labels unplaced = factor.labels;
    std::vector<int64_t> order;
    for (const char label : labels) {
      const size_t axis = unplaced.find(label);
      unplaced[axis] = ' ';
      order.push_back(static_cast<int64_t>(axis));
    }
    return trace_.reshape(nn::permuted(trace_, factor.term, order), shape);
  }

  Factor on_diagonals(Factor factor) {
    for (const char label : Labels(factor.labels)) {
      while (factor.labels.find(label) != factor.labels.rfind(label)) {
        Labels rest = factor.labels;
        rest.erase(rest.find(label), 1);
        rest.erase(rest.find(label), 1);
        const int64_t size = count({label});
        const Term squares = arranged(factor, rest + label + label, {count(rest), size * size});
        const Term diagonal =
            trace_.apply("Slice", {squares, trace_.integers({0}), trace_.integers({size * size}),
                                   trace_.integers({1}), trace_.integers({size + 1})});
        factor = {trace_.reshape(diagonal, shape_of(rest + label)), rest + label};
      }
    }
    return factor;
  }

  Factor summed(const Factor& factor, const Labels& needed) {
    std::vector<int64_t> axes;
    for (const char label : without(factor.labels, needed)) {
      axes.push_back(static_cast<int64_t>(factor.labels.find(label)));
    }
    if (axes.empty()) {
      return factor;
    }
    return {
        trace_.apply("ReduceSum", {factor.term, trace_.integers(axes)}, {{"keepdims", int64_t{0}}}),
        among(factor.labels, needed)};
  }

  Trace& trace_;
  std::array<int64_t, 256> sizes_{};
};

class Einsum final : public CompositeOp {
 public:
  explicit Einsum(OpReader& reader) : CompositeOp(reader.spec()) {
    auto equation = reader.require<std::string>("equation");
    std::erase(equation, ' ');
    const size_t arrow = equation.find("->");
    const std::string left = equation.substr(0, arrow) + ',';
    Labels letters;
    for (size_t begin = 0; begin < left.size(); begin = left.find(',', begin) + 1) {
      operands_.emplace_back(left.substr(begin, left.find(',', begin) - begin));
      letters += operands_.back().letters();
    }
    result_ = arrow == std::string::npos ? implied_result(letters)
                                         : Subscripts(equation.substr(arrow + 2));
    for (const char label : result_.letters()) {
      if (!has(letters, label) || result_.letters().find(label) != result_.letters().rfind(label)) {
        fail(ErrorKind::Malformed,
             "in the equation '{}', '{}' must be in an input, and only once in the result",
             equation, label);
      }
    }
  }

  std::vector<DType> output_types(InputTypes inputs) const override {
    if (inputs.size() != operands_.size()) {
      fail(ErrorKind::Malformed, "the equation has {}, but the node has {}",
           counted(std::ssize(operands_), "operand"), counted(std::ssize(inputs), "input"));
    }
    for (size_t i = 1; i < inputs.size(); ++i) {
      if (inputs[i] == DType::Undefined) {
        fail(ErrorKind::Malformed, "input {} is missing", i + 1);
      }
      nn::shared_type(inputs, {0, i});
    }
    return {inputs[0]};
  }

  Terms expand(Trace& trace, InputList<Term> inputs) const override {
    Contraction contraction(trace);
    std::vector<Factor> factors;
    size_t widest = 0;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const size_t rank = operands_[i].ellipsis_rank(trace.shape(inputs[i]));
      widest = std::max(widest, rank);
      factors.push_back(contraction.admit(inputs[i], operands_[i].labels(rank)));
    }
    const Labels result = result_.labels(widest);
    Factor product = factors[0];
    for (size_t i = 1; i < factors.size(); ++i) {
      Labels needed = result;
      for (size_t later = i + 1; later < factors.size(); ++later) {
        needed += without(factors[later].labels, needed);
      }
      product = contraction.multiply(product, factors[i], needed);
    }
    return {contraction.finish(product, result)};
  }

 private:
  std::vector<Subscripts> operands_;
  Subscripts result_{""};
};

}  // namespace

void add_einsum_ops(OpList& list) {
  constexpr size_t kMaxOperands = 64;
  list.add<Einsum>("Einsum", {1, kMaxOperands});
}

}  // namespace plumb
