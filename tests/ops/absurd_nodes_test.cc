// Every operator, given nonsense, must compute something or throw an Error. Anything else that it
// does (crash, hang, another exception, a sanitizer's report) fails the test.

#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <iterator>
#include <limits>
#include <random>
#include <sstream>

#include "helpers/graph_builder.h"
#include "ops/evaluate.h"
#include "ops/registry.h"
#include "support/error.h"

namespace plumb {
namespace {

using Integers = std::vector<int64_t>;
using Words = std::vector<std::string>;

constexpr int kTrialsPerOperator = 400;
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

  Shape shape() {
    Shape sizes(one_in(40) ? kMaxRank : one_of<size_t>({0, 1, 2, 2, 3, 3, 4, 4, 4, 5}), 1);
    for (size_t axis = 0; axis < std::min<size_t>(sizes.size(), 5); ++axis) {
      sizes[axis] = one_in(16) ? 0 : one_of<int64_t>({1, 2, 2, 2, 3, 4});
    }
    return sizes;
  }

  /// A shape that some operator would expect beside a first input of shape `first`.
  Shape shape_beside(const Shape& first) {
    const auto rank = std::ssize(first);
    const int64_t size = first.empty() ? 1 : first[below(first.size())];
    return one_of<Shape>({first, first, {}, {}, {1}, {2}, {size}, {rank}, {2 * rank}, shape()});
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

  /// Types that `op` accepts, if a short search finds any.
  std::vector<DType> input_types(const Op& op, const Arity& arity) {
    const size_t optional = std::min<size_t>(arity.most_inputs - arity.required_inputs, 6);
    std::vector<DType> types;
    for (int attempt = 0; attempt < 8; ++attempt) {
      const DType usual = dtype();
      types.resize(arity.required_inputs + below(optional + 1));
      for (size_t i = 0; i < types.size(); ++i) {
        types[i] = i == 0 || one_in(2) ? usual : one_of({DType::Int64, DType::Int64, dtype()});
        types[i] = i >= arity.required_inputs && one_in(5) ? DType::Undefined : types[i];
      }
      if (succeeds([&] { checked_output_types(op, types); })) {
        break;
      }
    }
    return types;
  }

  template <typename Action>
  static bool succeeds(const Action& action) {
    try {
      action();
      return true;
    } catch (const Error&) {
      return false;
    }
  }

 private:
  std::mt19937 random_;
};

const std::vector<Attributes>& attribute_sets() {
  static const std::vector<Attributes> sets = [] {
    Nonsense nonsense(1);
    std::vector<Attributes> made(500);
    std::generate(made.begin(), made.end(), [&] { return nonsense.attributes(); });
    return made;
  }();
  return sets;
}

void run_one_node(const OpDefinition& definition, Nonsense& nonsense) {
  const OpSpec spec{
      .type = std::string(definition.type),
      .attributes = attribute_sets()[nonsense.below(attribute_sets().size())],
      .opset = nonsense.one_of({7, 8, 10, 11, 13, 17, 18, kLatestOpset, kLatestOpset}),
      .output_count = 1 + nonsense.below(std::min<size_t>(definition.arity.most_outputs, 4)),
      .domain = std::string(definition.domain)};
  OpReader reader(spec);
  const OpPtr op = definition.create(reader);
  const Shape first = nonsense.shape();
  Tensors inputs;
  for (const DType dtype : nonsense.input_types(*op, definition.arity)) {
    const Shape shape =
        inputs.empty() && !nonsense.one_in(6) ? first : nonsense.shape_beside(first);
    inputs.push_back(dtype == DType::Undefined ? Tensor() : nonsense.tensor(dtype, shape));
  }
  const Tensors outputs = evaluate(op, inputs);
  ASSERT_EQ(outputs.size(), spec.output_count);
  for (const Tensor& output : outputs) {
    EXPECT_TRUE(output);
  }
}

TEST(AbsurdNodes, GiveAResultOrAnError) {
  size_t operators_that_computed = 0;
  for (const OpDefinition& definition : op_definitions()) {
    if (definition.domain == kInternalDomain) {
      continue;  // No file can name one, and the expansions that do are tried here.
    }
    SCOPED_TRACE(std::string(definition.type));
    Nonsense nonsense(2);
    int results = 0;
    for (int trial = 0; trial < kTrialsPerOperator; ++trial) {
      results += Nonsense::succeeds([&] { run_one_node(definition, nonsense); }) ? 1 : 0;
    }
    operators_that_computed += results > 0 ? 1 : 0;
  }
  // Nonsense that every operator refused at once would prove nothing.
  EXPECT_GT(operators_that_computed, op_definitions().size() * 2 / 3);
}

}  // namespace
}  // namespace plumb
