#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "formats/caffe/network.h"
#include "formats/caffe/translator.h"
#include "formats/caffe/weights.h"
#include "formats/draft/formulas.h"

namespace plumb::caffe {

/// What the layers of one network share while they are translated.
struct Translation {
  const Network& network;
  Weights& weights;
  Limits limits;
  int64_t made_bytes = 0;  ///< The size of generated constants, which no file holds.
  Translator graph;
  std::map<std::string, ValueId> tensors;
  std::map<std::string, Tensor> shared_blobs;  ///< By the name in a `param` block.

  /// For each remark, the layers that it applies to. Each entry becomes one note.
  std::map<std::string, std::vector<std::string>> remarks;
};

/// A blob that a layer expects in the .caffemodel.
struct BlobSpec {
  std::string_view role;
  Shape shape;
  std::string_view formula;  ///< How the shape follows from the layer's fields.
};

/// One layer, as its translation sees it. If that fails as Unsupported, the layer becomes an
/// UnsupportedOp.
class Layer {
 public:
  Layer(const LayerSpec& spec, Translation& translation);

  const LayerSpec& spec() const { return spec_; }
  const std::string& type() const { return spec_.type; }
  Params params(std::string_view block) const { return spec_.params.block(block); }
  Translator& graph() { return translation_.graph; }

  const ValueIds& bottoms() const { return bottoms_; }
  ValueId bottom(size_t position = 0) const { return bottoms_.at(position); }

  bool knows_shape() const;

  /// The shape of a bottom, which must have at least `least_rank` axes.
  Shape shape(size_t position = 0, size_t least_rank = 0) const;
  Shape shape_of(const std::string& tensor) const;

  /// The layer that writes a tensor, or null.
  const LayerSpec* writer_of(const std::string& tensor) const;

  /// The layer's blobs as they are stored. Null if it has none, or there is no .caffemodel.
  const LayerWeights* stored_weights();

  /// Whether there is a .caffemodel, but the layer is not in it.
  bool lacks_weights();

  /// The layer's blobs in exactly these shapes, or an explanation of why they are not.
  Tensors blobs(const std::vector<BlobSpec>& expected);

  /// Fails if generating a float constant of this shape would exceed the limits.
  void require_room(const Shape& shape);

  ValueId constant(const Tensor& value, std::string_view role = "constant");
  ValueId integers(const std::vector<int64_t>& values);
  ValueId scalar(float value) { return constant(Tensor::scalar(value)); }

  /// Adds a node, or computes it if all its inputs are constant, as prior boxes are.
  ValueId apply(std::string_view type, const ValueIds& inputs, Attributes attributes = {});
  ValueId reshape(ValueId x, const Shape& shape);
  ValueId slice(ValueId x, int64_t axis, int64_t begin, int64_t end);
  ValueId transpose(ValueId x, std::vector<int64_t> order);

  /// The values and the indices of the `count` greatest elements along an axis.
  ValueIds top(ValueId x, int64_t count, int64_t axis);

  /// Adds a note. Layers with the same `text` share one, which lists their names after it.
  void remark(const std::string& text);

  /// Fails if a field that the translation did not read could change the result.
  void review_unread_fields();

 private:
  Tensors stored_blobs(size_t count);
  [[noreturn]] void fail_for_lack_of_weights() const;

  const LayerSpec& spec_;
  Translation& translation_;
  ValueIds bottoms_;
  std::optional<const LayerWeights*> stored_;
};

struct LayerKind {
  static constexpr size_t kMany = 1U << 16U;

  std::string_view type;
  ValueIds (*translate)(Layer& layer);  ///< Returns its tops.
  size_t least_bottoms = 1;
  size_t most_bottoms = 1;
};

using LayerKinds = std::vector<LayerKind>;

/// Each is in the file of that family.
LayerKinds window_layers();
LayerKinds arithmetic_layers();
LayerKinds normalization_layers();
LayerKinds movement_layers();
LayerKinds ssd_layers();

/// The sizes from `begin` up to `end`, or to the last.
Shape sizes_between(const Shape& shape, size_t begin, size_t end = kNone);

/// `shape` with ones after it, up to `rank` axes: Caffe broadcasts from an axis, ONNX from the end.
Shape padded_with_ones(Shape shape, size_t rank);

}  // namespace plumb::caffe
