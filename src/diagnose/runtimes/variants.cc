#include "diagnose/runtimes/variants.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "ops/evaluate.h"
#include "ops/registry.h"

namespace plumb {
namespace {

using Integers = std::vector<int64_t>;

/// An attribute of one operator, and the words that it may hold. The first is its default.
struct Choice {
  std::string_view op;
  std::string_view attribute;
  std::array<std::string_view, 4> words;
};

constexpr std::array<Choice, 8> kChoices = {{
    {"Resize",
     "coordinate_transformation_mode",
     {"half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel"}},
    {"Resize", "nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}},
    {"Resize", "mode", {"nearest", "linear", "cubic"}},
    {"Pad", "mode", {"constant", "reflect", "edge"}},
    {"DepthToSpace", "mode", {"DCR", "CRD"}},
    {"GridSample", "padding_mode", {"zeros", "border", "reflection"}},
    {"RoiAlign", "coordinate_transformation_mode", {"half_pixel", "output_half_pixel"}},
    {"Gelu", "approximate", {"none", "tanh"}},
}};

/// A flag that is off by default, and what turning it on means.
struct Switch {
  std::string_view op;
  std::string_view attribute;
  std::string_view behaviour;
};

constexpr std::array<Switch, 8> kSwitches = {{
    {"AveragePool", "count_include_pad", "count the padding in its averages"},
    {"AveragePool", "ceil_mode", "round the size of its result up"},
    {"MaxPool", "ceil_mode", "round the size of its result up"},
    {"Gemm", "transA", "transpose the first input"},
    {"Gemm", "transB", "transpose the second input"},
    {"GridSample", "align_corners", "align the corners"},
    {"ArgMax", "select_last_index", "choose the last of equal values"},
    {"NonMaxSuppression", "center_point_box", "read boxes as centres and sizes"},
}};

constexpr std::array<std::string_view, 10> kTakeAnAxis = {
    "Concat", "Softmax", "LogSoftmax",     "Split",           "Gather",
    "ArgMax", "TopK",    "GatherElements", "LpNormalization", "LayerNormalization"};

Tensor transposed(const Tensor& tensor, const Integers& order) {
  return evaluate(make_op({.type = "Transpose", .attributes = {{"perm", order}}}), {tensor})[0];
}

Integers first_axes(size_t rank) {
  Integers axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Tensor with_flipped_kernel(const Tensor& weights) {
  const auto spatial = weights.rank() - 2;
  Integers axes(spatial);
  std::iota(axes.begin(), axes.end(), 2);
  const Tensor backwards = Tensor::vector(Integers(spatial, -1));
  const Tensor past_the_start = Tensor::vector(Integers(spatial, -kMaxElements));
  return evaluate(make_op({.type = "Slice"}),
                  {weights, backwards, past_the_start, Tensor::vector(axes), backwards})[0];
}

class VariantList {
 public:
  VariantList(const Node& node, const Tensors& inputs, const OpRunner& runner)
      : op_(node.op), inputs_(inputs), runner_(runner) {}

  std::vector<Variant> all() && {
    add_skipping();
    add_other_axes();
    add_other_orders();
    add_other_layouts();
    add_other_settings();
    add_other_padding();
    add_ignored_attributes();
    add_other_inputs();
    add_roundings();
    return std::move(variants_);
  }

 private:
  void add_spec(std::string behaviour, OpSpec spec) {
    variants_.push_back(
        {std::move(behaviour), [spec = std::move(spec), runner = runner_](const Tensors& in) {
           return runner.run(make_op(spec), in);
         }});
  }

  void add_attribute(std::string behaviour, std::string_view name, AttributeValue value) {
    OpSpec spec = op_->spec();
    spec.attributes.set(name, std::move(value));
    add_spec(std::move(behaviour), std::move(spec));
  }

  void add_inputs(std::string behaviour, std::function<void(Tensors&)> change) {
    variants_.push_back({std::move(behaviour),
                         [op = op_, change = std::move(change), runner = runner_](Tensors in) {
                           change(in);
                           return runner.run(op, in);
                         }});
  }

  void add_skipping() {
    if (op_->output_count() == 1 && !op_->is("Reshape")) {
      variants_.push_back({op_->is("Transpose")
                               ? "lose the transpose, and leave the elements in place"
                               : "skip the node, and pass its first input on",
                           [](const Tensors& inputs) { return Tensors{inputs[0]}; }});
    }
  }

  void add_other_axes() {
    const auto rank = static_cast<int64_t>(inputs_[0].rank());
    const bool has_axis = std::count(kTakeAnAxis.begin(), kTakeAnAxis.end(), op_->type()) > 0;
    const bool has_axes = op_->type().starts_with("Reduce");
    // Try axis 0 last: with a batch of one it can give the same result as axis 1, the likelier
    // mistake.
    for (int64_t i = 1; i <= rank && (has_axis || has_axes); ++i) {
      const int64_t axis = i % rank;
      const std::string behaviour = fmt::format("work along axis {}", axis);
      if (has_axis) {
        add_attribute(behaviour, "axis", axis);
      } else if (inputs_.size() > 1) {
        add_inputs(behaviour,
                   [axis](Tensors& inputs) { inputs[1] = Tensor::vector<int64_t>({axis}); });
      } else {
        add_attribute(behaviour, "axes", Integers{axis});
      }
    }
    if (op_->is("Softmax") || op_->is("LogSoftmax")) {
      constexpr int kFirstUnflattened = 13;
      OpSpec spec = op_->spec();
      const bool is_old = spec.opset < kFirstUnflattened;
      spec.opset = is_old ? kFirstUnflattened : kFirstUnflattened - 1;
      spec.attributes.set("axis", op_->attribute<int64_t>("axis", is_old ? 1 : -1));
      add_spec(is_old ? "normalize over one axis, as opset 13 does"
                      : "normalize over all the later axes too, as opsets before 13 do",
               std::move(spec));
    }
  }

  void add_other_orders() {
    constexpr size_t kHighestPermutedRank = 4;
    if (op_->is("Transpose") && inputs_[0].rank() <= kHighestPermutedRank) {
      Integers order = first_axes(inputs_[0].rank());
      while (std::next_permutation(order.begin(), order.end())) {
        add_attribute(fmt::format("put the axes in the order {}", fmt::join(order, ",")), "perm",
                      order);
      }
    }
    for (size_t i = 0; op_->is("MatMul") && i < 2 && inputs_[i].rank() >= 2; ++i) {
      add_inputs(fmt::format("transpose the {} input", i == 0 ? "first" : "second"),
                 [i](Tensors& inputs) {
                   Integers order = first_axes(inputs[i].rank());
                   std::iter_swap(order.end() - 1, order.end() - 2);
                   inputs[i] = transposed(inputs[i], order).reshaped(inputs[i].shape());
                 });
    }
    if (op_->is("Conv") || op_->is("ConvTranspose")) {
      add_inputs("flip the kernel", [](Tensors& in) { in[1] = with_flipped_kernel(in[1]); });
    }
  }

  void add_other_layouts() {
    const auto add_order = [&](std::string behaviour, const Integers& order) {
      add_inputs(std::move(behaviour), [order](Tensors& inputs) {
        inputs[0] = transposed(inputs[0], order).reshaped(inputs[0].shape());
      });
    };
    if (inputs_[0].rank() == 4 && op_->traits().role == Role::Computes) {
      add_order("get its input with height and width swapped", {0, 1, 3, 2});
      add_order("get its input with the channels last", {0, 2, 3, 1});
    }
  }

  void add_other_settings() {
    for (const Choice& choice : kChoices) {
      const std::string own = op_->attribute(choice.attribute, std::string(choice.words[0]));
      for (const std::string_view word : choice.words) {
        if (op_->is(choice.op) && !word.empty() && word != own) {
          add_attribute(
              fmt::format("take {} as '{}', where the node has '{}'", choice.attribute, word, own),
              choice.attribute, std::string(word));
        }
      }
    }
    for (const Switch& flag : kSwitches) {
      if (op_->is(flag.op) && op_->attribute<int64_t>(flag.attribute, 0) == 0) {
        add_attribute(fmt::format("{}, as if {} were 1", flag.behaviour, flag.attribute),
                      flag.attribute, int64_t{1});
      }
    }
  }

  void add_other_padding() {
    Integers pads = op_->attribute("pads", Integers());
    std::rotate(pads.begin(), pads.begin() + std::ssize(pads) / 2, pads.end());
    if (pads != op_->attribute("pads", Integers())) {
      add_attribute("pad the other end of each axis", "pads", pads);
    }
    if (const std::string rule = op_->attribute("auto_pad", std::string());
        rule.starts_with("SAME")) {
      add_attribute("pad the other end of each axis", "auto_pad",
                    std::string(rule == "SAME_UPPER" ? "SAME_LOWER" : "SAME_UPPER"));
    }
  }

  void add_ignored_attributes() {
    for (const Attribute& given : op_->spec().attributes) {
      OpSpec spec = op_->spec();
      spec.attributes.erase(given.name);
      add_spec(fmt::format("ignore the attribute {}", given.name), std::move(spec));
    }
  }

  void add_other_inputs() {
    if (inputs_.size() == 2) {
      add_inputs("swap the two inputs", [](Tensors& inputs) { std::swap(inputs[0], inputs[1]); });
    }
    const bool has_bias = op_->traits().layer || op_->is("LayerNormalization");
    if (has_bias && inputs_.size() == 3) {
      add_inputs("leave out the bias", [](Tensors& inputs) { inputs.pop_back(); });
    }
    if (op_->is("Clip") && inputs_.size() == 3) {
      add_inputs("leave out the upper bound", [](Tensors& inputs) { inputs.pop_back(); });
    }
    if (op_->is("Add") || op_->is("Mul")) {
      variants_.push_back({"skip the node, and pass its second input on",
                           [](const Tensors& inputs) { return Tensors{inputs[1]}; }});
    }
  }

  void add_roundings() {
    const size_t first = variants_.size();
    for (const DType type : {DType::Float16, DType::BFloat16}) {
      const auto round_all = [type](Tensors& tensors) {
        for (Tensor& tensor : tensors) {
          if (tensor.dtype() == DType::Float32) {
            tensor = tensor.converted(type).converted(DType::Float32);
          }
        }
      };
      const std::string behaviour =
          fmt::format("compute in {} where the model says float32", name_of(type));
      add_inputs(behaviour, round_all);
      variants_.push_back(
          {behaviour, [round_all, unrounded = variants_.back().compute](const Tensors& in) {
             Tensors results = unrounded(in);
             round_all(results);
             return results;
           }});
    }
    if (inputs_[0].dtype() == DType::Float16) {
      OpSpec spec = op_->spec();
      spec.accumulator = DType::Float16;
      add_spec("keep its sums in float16", std::move(spec));
    }
    for (size_t i = first; i < variants_.size(); ++i) {
      variants_[i].is_rounding = true;
    }
  }

  OpPtr op_;
  const Tensors& inputs_;
  OpRunner runner_;
  std::vector<Variant> variants_;
};

}  // namespace

std::vector<Variant> variants_of(const Node& node, const Tensors& inputs, const OpRunner& runner) {
  if (inputs.empty() || !inputs[0] || !bodies_of(node).empty()) {
    return {};
  }
  return VariantList(node, inputs, runner).all();
}

}  // namespace plumb
