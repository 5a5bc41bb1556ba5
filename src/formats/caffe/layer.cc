#include "formats/caffe/layer.h"

#include <algorithm>
#include <cstdlib>

#include "ops/evaluate.h"
#include "ops/shape_walk.h"
#include "ops/trace.h"
#include "support/error.h"
#include "support/text.h"

namespace plumb::caffe {
namespace {

/// Zeros that take no memory until they are read, for a network that is only described.
Tensor absent_blob(const Shape& shape) {
  const auto count = static_cast<size_t>(element_count(shape));
  // NOLINTNEXTLINE(cppcoreguidelines-no-malloc): only calloc leaves the pages untouched
  const std::shared_ptr<void> memory(std::calloc(count + 1, sizeof(float)), std::free);
  if (!memory) {
    fail(ErrorKind::Limit, "there is no room for weights of shape {}", to_string(shape));
  }
  return Tensor::borrow(DType::Float32, shape, memory.get(), memory);
}

/// Old files pad every shape with ones to four axes, and forks do it at either end.
bool is_same_blob(Shape stored, Shape expected) {
  const size_t rank = std::max(stored.size(), expected.size());
  if (padded_with_ones(stored, rank) == padded_with_ones(expected, rank)) {
    return true;
  }
  if (expected.size() == 1) {
    std::erase(stored, 1);
    return stored == expected;
  }
  stored.insert(stored.begin(), rank - stored.size(), 1);
  expected.insert(expected.begin(), rank - expected.size(), 1);
  return stored == expected;
}

bool mentions_any(std::string_view name, std::initializer_list<std::string_view> words) {
  return std::any_of(words.begin(), words.end(), [&](std::string_view word) {
    return name.find(word) != std::string_view::npos;
  });
}

/// Fields of BVLC's and SSD's Caffe that only training, logging or a choice of library reads.
bool is_standard_and_idle(std::string_view name) {
  return name.ends_with("filler") ||
         is_one_of(name, {"param", "blobs_lr", "weight_decay", "blob_share_mode", "loss_weight",
                          "loss_param", "propagate_down", "lr_mult", "decay_mult", "share_mode",
                          "engine", "force_nd_im2col", "moving_average_fraction",
                          "stable_prod_grad", "dropout_ratio", "save_output_param", "save_file",
                          "visualize", "visualize_threshold"});
}

/// Forks' fields for training, tuning and their own number formats, and the block of another type
/// of layer, which Caffe accepts and never looks at.
bool is_harmless(std::string_view name) {
  return mentions_any(name, {"cudnn", "backward", "debug", "gradient"}) ||
         is_one_of(name, {"forward_type", "forward_math", "quantization_param",
                          "conv_algos_override", "convolution_param", "pooling_param",
                          "inner_product_param", "batch_norm_param", "scale_param", "dropout_param",
                          "lrn_param", "concat_param", "eltwise_param", "softmax_param"});
}

}  // namespace

Layer::Layer(const LayerSpec& spec, Translation& translation)
    : spec_(spec), translation_(translation) {
  for (const std::string& bottom : spec.bottoms) {
    bottoms_.push_back(translation.tensors.at(bottom));
  }
}

bool Layer::knows_shape() const {
  return std::all_of(bottoms_.begin(), bottoms_.end(),
                     [&](ValueId id) { return translation_.graph.shape_of(id).has_value(); });
}

Shape Layer::shape_of(const std::string& tensor) const {
  const std::optional<Shape> shape = translation_.graph.shape_of(translation_.tensors.at(tensor));
  if (!shape) {
    fail(ErrorKind::Unsupported,
         "supported, but an earlier layer leaves the shape of the input unknown");
  }
  return *shape;
}

Shape Layer::shape(size_t position, size_t least_rank) const {
  Shape shape = shape_of(spec_.bottoms.at(position));
  if (shape.size() < least_rank) {
    fail(ErrorKind::BadShape, "its bottom '{}' has shape {}, but needs {} axes",
         spec_.bottoms[position], to_string(shape), least_rank);
  }
  return shape;
}

const LayerSpec* Layer::writer_of(const std::string& tensor) const {
  for (const LayerSpec& layer : translation_.network.layers) {
    if (std::find(layer.tops.begin(), layer.tops.end(), tensor) != layer.tops.end()) {
      return &layer;
    }
  }
  return nullptr;
}

const LayerWeights* Layer::stored_weights() {
  if (!stored_) {
    Weights& weights = translation_.weights;
    stored_ = weights.are_present() ? weights.take(spec_.stored_name) : nullptr;
  }
  return *stored_;
}

bool Layer::lacks_weights() {
  return stored_weights() == nullptr && translation_.weights.are_present();
}

void Layer::fail_for_lack_of_weights() const {
  std::vector<std::string> strangers;
  for (const std::string& name : translation_.weights.untaken()) {
    const std::vector<LayerSpec>& layers = translation_.network.layers;
    if (std::none_of(layers.begin(), layers.end(),
                     [&](const LayerSpec& layer) { return layer.stored_name == name; })) {
      strangers.push_back(fmt::format("'{}'", name));
    }
  }
  fail(ErrorKind::Malformed,
       "{} has no weights under this name, and Caffe would silently run it untrained. {}",
       translation_.weights.path(),
       strangers.empty() ? "Name the file that was trained with this network with <<weights>>"
                         : fmt::format("It does have weights for {}: rename the layer if it is one "
                                       "of those, or name another file with <<weights>>",
                                       listed(strangers, 4)));
}

/// Layers that give a blob the same name in a `param` block share it, and one may store it for all.
Tensors Layer::stored_blobs(size_t count) {
  std::vector<std::string> shared_names;
  if (spec_.params.has_block("param")) {
    for (const Params& param : spec_.params.blocks("param")) {
      shared_names.push_back(param.text("name"));
    }
  }
  shared_names.resize(count);
  Tensors blobs = stored_weights() != nullptr ? stored_weights()->blobs : Tensors(count);
  for (size_t i = 0; i < std::min(count, blobs.size()); ++i) {
    if (!shared_names[i].empty()) {
      blobs[i] = translation_.shared_blobs.emplace(shared_names[i], blobs[i]).first->second;
    }
    if (!blobs[i]) {
      fail_for_lack_of_weights();
    }
  }
  return blobs;
}

Tensors Layer::blobs(const std::vector<BlobSpec>& expected) {
  Tensors blobs;
  std::vector<std::string> roles;
  if (!translation_.weights.are_present()) {
    for (const BlobSpec& blob : expected) {
      blobs.push_back(absent_blob(blob.shape));
    }
    return blobs;
  }
  blobs = stored_blobs(expected.size());
  const std::string& path = translation_.weights.path();
  if (blobs.size() != expected.size()) {
    for (const BlobSpec& blob : expected) {
      roles.emplace_back(blob.role);
    }
    const bool is_about_bias = blobs.size() + expected.size() == 3;
    fail(ErrorKind::Malformed, "it takes {} ({}), but {} holds {} for it. {}",
         counted(std::ssize(expected), "blob"), listed(roles), path, blobs.size(),
         is_about_bias ? fmt::format("It was trained with bias_term: {}", blobs.size() == 2)
                       : "The two files may be of different networks, or of different forks");
  }
  for (size_t i = 0; i < blobs.size(); ++i) {
    if (!is_same_blob(blobs[i].shape(), expected[i].shape)) {
      fail(ErrorKind::BadShape,
           "its {} must have shape {} ({}, for a bottom of {}), but {} holds {}. Make the layer "
           "and the input's size as they were in training, or name another file with <<weights>>",
           expected[i].role, to_string(expected[i].shape), expected[i].formula,
           knows_shape() ? to_string(shape()) : "unknown shape", path, to_string(blobs[i].shape()));
    }
    blobs[i] = blobs[i].reshaped(expected[i].shape);
  }
  return blobs;
}

ValueId Layer::constant(const Tensor& value, std::string_view role) {
  return graph().constant(value, role);
}

void Layer::require_room(const Shape& shape) {
  translation_.made_bytes += require_within(translation_.limits, DType::Float32, shape);
  translation_.limits.require_memory(translation_.made_bytes, "the constants up to here");
}

ValueId Layer::integers(const std::vector<int64_t>& values) {
  return graph().integers(values);
}

ValueId Layer::apply(std::string_view type, const ValueIds& inputs, Attributes attributes) {
  Tensors values;
  for (const ValueId input : inputs) {
    if (input == kNone || !graph().constant_of(input)) {
      return graph().apply(type, inputs, std::move(attributes));
    }
    values.push_back(graph().constant_of(input));
  }
  const OpPtr op = graph().make(type, std::move(attributes));
  for (const Operand& result : infer_results(op, operands_of(values))) {
    require_room(result.shape);
  }
  return constant(evaluate(op, values).front());
}

ValueId Layer::reshape(ValueId x, const Shape& shape) {
  return apply("Reshape", {x, constant(Tensor::vector(shape), "shape")});
}

ValueId Layer::slice(ValueId x, int64_t axis, int64_t begin, int64_t end) {
  return apply("Slice", {x, integers({begin}), integers({end}), integers({axis})});
}

ValueId Layer::transpose(ValueId x, std::vector<int64_t> order) {
  return apply("Transpose", {x}, {{"perm", std::move(order)}});
}

ValueIds Layer::top(ValueId x, int64_t count, int64_t axis) {
  return graph().apply("TopK", {x, integers({count})}, {{"axis", axis}}, 2);
}

void Layer::remark(const std::string& text) {
  std::vector<std::string>& layers = translation_.remarks[text];
  const std::string name = fmt::format("'{}'", spec_.name);
  if (layers.empty() || layers.back() != name) {
    layers.push_back(name);
  }
}

void Layer::review_unread_fields() {
  const bool heeds_phase = type() == "Dropout" || type() == "BatchNorm";
  if (spec_.params.choice("phase", {"TRAIN", "TEST"}, "TEST") == "TRAIN" && heeds_phase) {
    fail(ErrorKind::Unsupported, "'phase: TRAIN' makes {} act as in training; remove it", type());
  }
  for (const TextField* field : spec_.params.unread()) {
    if (is_standard_and_idle(field->name)) {
      continue;
    }
    if (field->name == "transform_param") {
      remark("Only a data layer transforms pictures, so 'transform_param' has no effect in");
      continue;
    }
    if (!is_harmless(field->name)) {
      fail(ErrorKind::Unsupported,
           "plumb does not know the field '{}' in a {} layer, and it could change the result; if "
           "it does not, delete it",
           field->name, type());
    }
    remark(fmt::format("The field '{}' has no bearing on float32 inference, and was ignored in",
                       field->name));
  }
}

Shape sizes_between(const Shape& shape, size_t begin, size_t end) {
  end = std::min(end, shape.size());
  return {shape.begin() + static_cast<ptrdiff_t>(std::min(begin, end)),
          shape.begin() + static_cast<ptrdiff_t>(end)};
}

Shape padded_with_ones(Shape shape, size_t rank) {
  shape.resize(std::max(rank, shape.size()), 1);
  return shape;
}

}  // namespace plumb::caffe
