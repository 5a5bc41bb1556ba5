// Every operator, given nonsense, must compute something or throw an Error. Anything else that it
// does (crash, hang, another exception, a sanitizer's report) fails the test.

#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <iterator>
#include <limits>
#include <random>
#include <set>
#include <sstream>

#include "helpers/graph_builder.h"
#include "ops/evaluate.h"
#include "ops/registry.h"
#include "support/error.h"

namespace plumb {
namespace {

using Integers = std::vector<int64_t>;
using Words = std::vector<std::string>;

constexpr int kTrialsPerOperator = 5000;
constexpr int kEnoughResults = 150;
constexpr int64_t kLargest = std::numeric_limits<int64_t>::max();
constexpr float kInfinity = std::numeric_limits<float>::infinity();

Words words_of(const std::string& text) {
  std::istringstream stream(text);
  return {std::istream_iterator<std::string>(stream), {}};
}

constexpr const char* kIntegerNames =
    "align_corners allowzero antialias axis batch_axis batch_dims block_size blocksize ceil_mode "
    "center_point_box count_include_pad dtype end exclude_outside exclusive fmod group hidden_size "
    "ignore_index input_forget interleaved inverse is_causal k keepdims kv_num_heads largest "
    "layout linear_before_reset max_gram_length max_skip_count min_gram_length "
    "noop_with_empty_axes num_groups num_heads num_outputs num_scan_inputs offset_group onesided "
    "output_datatype output_dtype output_height output_width p periodic q_num_heads "
    "qk_matmul_output_mode reverse rotary_embedding_dim sampling_ratio select_last_index size "
    "sorted start storage_order time_axis to transA transB upper value_int";
constexpr const char* kListNames =
    "axes dilations directions ends kernel_shape ngram_counts ngram_indexes output_padding "
    "output_shape pads perm pool_int64s pooled_shape scan_input_axes scan_input_directions "
    "scan_output_axes scan_output_directions split starts strides";
constexpr const char* kRealNames =
    "alpha beta bias clip cubic_coeff_a epsilon extrapolation_value gamma lambd max min momentum "
    "scale softcap spatial_scale";

/// Each attribute that names a choice, followed by the words that some operator accepts for it.
constexpr std::array kChoices = {
    "approximate none tanh",
    "auto_pad NOTSET NOTSET SAME_UPPER SAME_LOWER VALID",
    "coordinate_transformation_mode half_pixel asymmetric align_corners tf_crop_and_resize",
    "direction LEFT RIGHT forward reverse bidirectional",
    "equation ij,jk ...i,...i->... ii->i ij->ji i->ii , ...",
    "keep_aspect_ratio_policy stretch not_larger not_smaller",
    "mode constant reflect edge wrap nearest linear cubic CRD circular TFIDF avg max",
    "nearest_mode floor ceil round_prefer_ceil",
    "padding_mode zeros border reflection",
    "reduction none add mul max mean sum",
};

/// A body that passes its inputs through. The first is an int64 and the second a bool, if it is to
/// suit a Loop.
GraphPtr passing_body(size_t float_count, bool suits_loop) {
  testing::GraphBuilder builder;
  std::vector<ValueId> outputs;
  if (suits_loop) {
    const ValueId trip = builder.input("trip", {}, DType::Int64);
    builder.input("go", {}, DType::Bool);
    outputs.push_back(builder.op("Less", {trip, builder.integers({2})}));
  }
  for (size_t i = 0; i < float_count; ++i) {
    outputs.push_back(builder.op("Identity", {builder.input("x" + std::to_string(i), {})}));
  }
  outputs.push_back(builder.scalar(1));
  return std::make_shared<const Graph>(builder.finish(outputs));
}

/// Mostly plausible values, so that a node gets past its first checks, with a few absurd ones.
class Nonsense {
 public:
  explicit Nonsense(unsigned seed) : random_(seed) {}

  size_t below(size_t limit) { return random_() % limit; }
  bool one_in(size_t odds) { return below(odds) == 0; }

  template <typename T>
  T one_of(std::initializer_list<T> values) {
    return *(values.begin() + below(values.size()));
  }

  /// Nothing lies between small and refused, where a result would be valid but take gigabytes.
  int64_t integer() {
    if (one_in(8)) {
      return one_of<int64_t>({-7, 17, int64_t{1} << 40, -(int64_t{1} << 40), kLargest, ~kLargest});
    }
    return one_of<int64_t>({-2, -1, 0, 0, 1, 1, 1, 1, 2, 2, 3});
  }

  float real() {
    if (one_in(8)) {
      return one_of({kInfinity, -kInfinity, std::nanf(""), 1e30F, -1e30F, 1e-30F, -7.0F});
    }
    return one_of({0.0F, 0.5F, 1.0F, 1.0F, 2.0F, 3.0F});
  }

  Integers integers(size_t count) {
    Integers values(count);
    std::generate(values.begin(), values.end(), [&] { return integer(); });
    return values;
  }

  std::vector<float> reals(size_t count) {
    std::vector<float> values(count);
    std::generate(values.begin(), values.end(), [&] { return real(); });
    return values;
  }

  int64_t size() { return one_in(16) ? 0 : one_of<int64_t>({1, 1, 2, 2, 2, 3, 4}); }

  Shape shape() {
    Shape sizes(one_in(40) ? kMaxRank : one_of<size_t>({0, 1, 2, 2, 3, 3, 4, 4, 4, 5}), 1);
    for (size_t axis = 0; axis < std::min<size_t>(sizes.size(), 5); ++axis) {
      sizes[axis] = size();
    }
    return sizes;
  }

  /// A shape that some operator would expect beside a first input of shape `first`.
  Shape shape_beside(const Shape& first) {
    const auto rank = std::ssize(first);
    const int64_t one_size = first.empty() ? 1 : first[below(first.size())];
    return one_of<Shape>({first, first, {}, {}, {1}, {2}, {one_size}, {rank}, {2 * rank}, shape()});
  }

  Tensor tensor(DType dtype, const Shape& sizes) {
    const auto count = static_cast<size_t>(element_count(sizes));
    if (is_float(dtype)) {
      return Tensor::of(sizes, reals(count)).converted(dtype);
    }
    return Tensor::of(sizes, one_in(3) ? Integers(count, integer()) : integers(count))
        .converted(dtype);
  }

  DType dtype() {
    return one_of({DType::Float32, DType::Float32, DType::Float32, DType::Float16, DType::Float64,
                   DType::Int64, DType::Int64, DType::Int32, DType::UInt8, DType::Int8,
                   DType::Bool});
  }

  /// Values for some of all operators' attributes. An operator reads only its own.
  Attributes attributes() {
    Attributes attributes;
    const size_t rarity = 1 + below(4);
    const auto offer = [&](const std::string& name, AttributeValue value) {
      if (one_in(rarity)) {
        attributes.set(name, std::move(value));
      }
    };
    const size_t length = 1 + below(3);
    for (const std::string& name : words_of(kIntegerNames)) {
      offer(name, integer());
    }
    for (const std::string& name : words_of(kListNames)) {
      offer(name, integers(one_in(8) ? below(20) : length * (name == "pads" ? 2 : 1)));
    }
    for (const std::string& name : words_of(kRealNames)) {
      offer(name, real());
    }
    for (const char* choice : kChoices) {
      const Words words = words_of(choice);
      offer(words[0], words[1 + below(words.size() - 1)]);
    }
    offer("scales", reals(below(6)));
    offer("weights", reals(below(6)));
    offer("value", one_in(2) ? AttributeValue(real()) : tensor(dtype(), shape_beside({})));
    offer("body", passing_body(below(3), one_in(2)));
    offer("then_branch", passing_body(0, false));
    offer("else_branch", passing_body(below(2), false));
    return attributes;
  }

 private:
  std::mt19937 random_;
};

struct Trial {
  OpSpec spec;
  Tensors inputs;
};

/// Few random nodes would get past an operator's checks. So each trial alters an earlier one that
/// either ran or was refused for a new reason, and the search works its way in.
class Search {
 public:
  Search(const OpDefinition& definition, const std::vector<Attributes>& attribute_sets)
      : definition_(definition), attribute_sets_(attribute_sets) {
    for (size_t rank = 1; rank <= 4; ++rank) {
      const Tensor input(DType::Float32, Shape(rank, 2));
      trials_.push_back(
          {{.type = std::string(definition.type), .domain = std::string(definition.domain)},
           Tensors(definition.arity.required_inputs, input)});
    }
  }

  /// Whether the next trial gave a result.
  bool try_next() {
    const size_t choices = nonsense_.one_in(2) ? trials_.size() : 3;
    Trial trial = trials_[trials_.size() - 1 - nonsense_.below(choices)];
    do {
      alter(trial);
    } while (nonsense_.one_in(2));
    try {
      run(trial);
      trials_.push_back(trial);
      return true;
    } catch (const Error& error) {
      if (reasons_.insert(gist(error.what())).second) {
        trials_.push_back(trial);
      }
      return false;
    }
  }

 private:
  /// A message without its sizes and types, but with the number of the input that it concerns.
  static std::string gist(const std::string& message) {
    std::string kept;
    for (const std::string& word : words_of(message)) {
      if (word.find_first_of("0123456789") == std::string::npos || kept.ends_with("input")) {
        kept += word;
      }
    }
    return kept;
  }

  void run(const Trial& trial) const {
    // Not make_op, which would refuse the attributes that are meant for other operators.
    OpReader reader(trial.spec);
    const Tensors outputs = evaluate(definition_.create(reader), trial.inputs);
    ASSERT_EQ(outputs.size(), trial.spec.output_count);
    for (const Tensor& output : outputs) {
      EXPECT_TRUE(output);
    }
  }

  void alter(Trial& trial) {
    const Arity& arity = definition_.arity;
    const size_t what = nonsense_.below(16);
    if (what < 4) {
      alter_attributes(trial.spec.attributes);
    } else if (what == 4) {
      trial.spec.opset = nonsense_.one_of({7, 8, 10, 11, 13, 17, 18, kLatestOpset, kLatestOpset});
      trial.spec.output_count = 1 + nonsense_.below(std::min<size_t>(arity.most_outputs, 4));
    } else if (what == 5) {
      const size_t optional = std::min<size_t>(arity.most_inputs - arity.required_inputs, 8);
      trial.inputs.resize(arity.required_inputs + nonsense_.below(optional + 1));
    } else if (what == 6) {
      alter_all_inputs(trial.inputs);
    } else if (what == 7 && !trial.inputs.empty()) {
      // Operators with many inputs tend to want neighbours alike.
      const size_t model = nonsense_.below(trial.inputs.size());
      for (size_t i = model + 1; i < trial.inputs.size() && !nonsense_.one_in(4); ++i) {
        trial.inputs[i] = trial.inputs[model];
      }
    } else if (!trial.inputs.empty()) {
      alter_input(trial.inputs[nonsense_.below(trial.inputs.size())], trial.inputs[0].shape());
    }
  }

  void alter_attributes(Attributes& attributes) {
    Attributes altered;
    for (const Attribute& attribute : attributes) {
      if (!nonsense_.one_in(8)) {
        altered.set(attribute.name, attribute.value);
      }
    }
    for (const Attribute& attribute : attribute_sets_[nonsense_.below(attribute_sets_.size())]) {
      if (nonsense_.one_in(6)) {
        altered.set(attribute.name, attribute.value);
      }
    }
    attributes = std::move(altered);
  }

  /// Changes a type, and a size, wherever they occur, so that what agreed still does.
  void alter_all_inputs(Tensors& inputs) {
    const DType old_type = inputs.empty() ? DType::Undefined : inputs[0].dtype();
    const DType new_type = nonsense_.dtype();
    const int64_t old_size = nonsense_.size();
    const int64_t new_size = nonsense_.size();
    for (Tensor& input : inputs) {
      Shape shape = input.shape();
      std::replace(shape.begin(), shape.begin() + std::min<ptrdiff_t>(std::ssize(shape), 5),
                   old_size, new_size);
      if (input) {
        input = nonsense_.tensor(input.dtype() == old_type ? new_type : input.dtype(), shape);
      }
    }
  }

  void alter_input(Tensor& input, const Shape& first) {
    const DType dtype = !input || nonsense_.one_in(4) ? nonsense_.dtype() : input.dtype();
    Shape shape = input.shape();
    if (nonsense_.one_in(2)) {
      shape = nonsense_.shape_beside(first);
    } else if (!shape.empty() && nonsense_.one_in(2)) {
      shape[nonsense_.below(std::min<size_t>(shape.size(), 5))] = nonsense_.size();
    }
    input = nonsense_.one_in(30) ? Tensor() : nonsense_.tensor(dtype, shape);
  }

  const OpDefinition& definition_;
  const std::vector<Attributes>& attribute_sets_;
  Nonsense nonsense_{2};
  std::vector<Trial> trials_;
  std::set<std::string> reasons_;
};

TEST(AbsurdNodes, GiveAResultOrAnError) {
  Nonsense nonsense(1);
  std::vector<Attributes> attribute_sets(300);
  std::generate(attribute_sets.begin(), attribute_sets.end(),
                [&] { return nonsense.attributes(); });

  size_t operators_that_computed = 0;
  for (const OpDefinition& definition : op_definitions()) {
    if (definition.domain == kInternalDomain) {
      continue;  // No file can name one, and the expansions that do are tried here.
    }
    SCOPED_TRACE(std::string(definition.type));
    Search search(definition, attribute_sets);
    int results = 0;
    for (int trial = 0; trial < kTrialsPerOperator && results < kEnoughResults; ++trial) {
      results += search.try_next() ? 1 : 0;
    }
    operators_that_computed += results > 0 ? 1 : 0;
  }
  // Nonsense that every operator refused at once would prove nothing.
  EXPECT_GT(operators_that_computed, op_definitions().size() * 3 / 4);
}

}  // namespace
}  // namespace plumb
