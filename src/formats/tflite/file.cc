#include "formats/tflite/file.h"

#include <cmath>

#include "formats/draft/elements.h"
#include "formats/tflite/densify.h"
#include "graph/name_pool.h"
#include "ops/trace.h"
#include "support/error.h"
#include "support/text.h"
#include "tensor/low_bit_tensors.h"

namespace plumb::tflite {
namespace {

using wire::Element;

constexpr uint32_t kSchemaVersion = 3;

DType dtype_of(Element element) {
  constexpr auto kTypes = std::to_array<std::pair<Element, DType>>({
      {Element::Float32, DType::Float32},
      {Element::Float16, DType::Float16},
      {Element::Float64, DType::Float64},
      {Element::BFloat16, DType::BFloat16},
      {Element::Bool, DType::Bool},
      {Element::Int4, DType::Int4},
      {Element::Int8, DType::Int8},
      {Element::Int16, DType::Int16},
      {Element::Int32, DType::Int32},
      {Element::Int64, DType::Int64},
      {Element::UInt8, DType::UInt8},
      {Element::UInt16, DType::UInt16},
      {Element::UInt32, DType::UInt32},
      {Element::UInt64, DType::UInt64},
  });
  const auto* found = std::find_if(kTypes.begin(), kTypes.end(),
                                   [&](const auto& entry) { return entry.first == element; });
  return found == kTypes.end() ? DType::Undefined : found->second;
}

std::string text_of(const flatbuffers::String* text) {
  return text != nullptr ? text->str() : "";
}

Shape shape_of(const wire::TensorDef& def) {
  if (def.shape() != nullptr && def.shape()->size() > kMaxRank) {
    fail(ErrorKind::Limit, "it has {} axes; the most is {}", def.shape()->size(), kMaxRank);
  }
  Shape shape = elements_of<int64_t>(def.shape());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const bool is_open = def.open_shape() != nullptr && def.open_shape()->size() == shape.size() &&
                         def.open_shape()->Get(axis) < 0;
    shape[axis] = is_open || shape[axis] < 0 ? kOpen : shape[axis];
  }
  return shape;
}

/// The axis of several scales. A converter of 2019 gave a depthwise layer's bias that of its
/// weights.
int64_t scaled_axis(const wire::Scaling& scaling, const Shape& shape) {
  const int64_t axis = shape.size() == 1 ? 0 : scaling.axis();
  if (axis < 0 || axis >= std::ssize(shape) || shape[axis] != scaling.scales()->size()) {
    fail(ErrorKind::Malformed, "it has {} scales for axis {} of {}", scaling.scales()->size(), axis,
         to_string(shape));
  }
  return axis;
}

std::optional<Quantization> quantization_of(const TensorInfo& tensor) {
  const wire::Scaling* scaling = tensor.def->scaling();
  if (scaling == nullptr || !is_integer(tensor.dtype)) {
    return std::nullopt;
  }
  const std::vector<float> scales = elements_of<float>(scaling->scales());
  if (scales.empty() || scales == std::vector<float>{0}) {
    return std::nullopt;
  }
  std::vector<int64_t> zeros = elements_of<int64_t>(scaling->zeros());
  if (zeros.size() > 1 && zeros.size() != scales.size()) {
    fail(ErrorKind::Malformed, "it has {} scales, but {} zero points", scales.size(), zeros.size());
  }
  zeros.resize(scales.size(), zeros.empty() ? 0 : int64_t{zeros.front()});
  const Tensor typed_zeros = Tensor::vector(zeros).converted(tensor.dtype);
  if (typed_zeros.to_int64s() != zeros ||
      std::any_of(scales.begin(), scales.end(), [](float x) { return !std::isfinite(x); })) {
    fail(ErrorKind::Malformed, "a scale is not finite, or a zero point is no {}",
         name_of(tensor.dtype));
  }
  return Quantization{Tensor::vector(scales), typed_zeros,
                      scales.size() == 1 ? 0 : scaled_axis(*scaling, tensor.shape)};
}

std::string refusal_of(const TensorInfo& tensor) {
  const wire::TensorDef& def = *tensor.def;
  if (tensor.dtype == DType::Undefined) {
    const std::string_view type = wire::EnumNameElement(def.element());
    return fmt::format("tensor '{}' holds {} values, which are not supported", tensor.name,
                       type.empty() ? "unknown" : lowercase(type));
  }
  if (def.sparsity() != nullptr && is_4_bit(tensor.dtype)) {
    return fmt::format("tensor '{}' is sparse and has 4 bits, which is not supported", tensor.name);
  }
  if (def.scaling() != nullptr && def.scaling()->details_kind() != 0) {
    return fmt::format("tensor '{}' has scales by block, which are not supported", tensor.name);
  }
  return def.external_buffer() == 0
             ? ""
             : fmt::format("tensor '{}' lies in another file, which is not supported", tensor.name);
}

std::string type_of(const wire::OperatorKind& kind) {
  const int32_t code =
      std::max<int32_t>(kind.early_builtin(), static_cast<int32_t>(kind.builtin()));
  const auto builtin = static_cast<wire::Builtin>(code);
  constexpr size_t kLongestType = 200;
  if (builtin == wire::Builtin::CUSTOM && kind.custom() != nullptr) {
    return std::string(kind.custom()->string_view().substr(0, kLongestType));
  }
  const std::string name = wire::EnumNameBuiltin(builtin);
  return name.empty() ? fmt::format("BUILTIN_{}", code) : name;
}

}  // namespace

std::string describe(const OperatorInfo& op) {
  return fmt::format("operator '{}' ({})", op.name, op.type);
}

std::unique_ptr<const File> File::open(const std::string& path, const Limits& limits) {
  auto bytes = std::make_unique<const MappedFile>(path);
  constexpr size_t kThroughIdentifier = 8;
  if (bytes->bytes().size() < kThroughIdentifier ||
      !wire::ModelDefBufferHasIdentifier(bytes->bytes().data())) {
    return nullptr;
  }
  return within(path, [&] { return std::make_unique<const File>(std::move(bytes), limits); });
}

File::File(std::unique_ptr<const MappedFile> bytes, const Limits& limits)
    : bytes_(std::move(bytes)), limits_(limits) {
  const auto* start = reinterpret_cast<const uint8_t*>(bytes_->bytes().data());
  flatbuffers::Verifier verifier(
      start, std::min<size_t>(bytes_->bytes().size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1));
  if (!wire::VerifyModelDefBuffer(verifier)) {
    fail(ErrorKind::Malformed,
         "it begins like a TFLite model, but is cut short or damaged. Convert or download it "
         "again");
  }
  model_ = wire::GetModelDef(start);
  if (model_->version() != kSchemaVersion) {
    fail(ErrorKind::Unsupported, "it is in version {} of TFLite's format; plumb reads version {}",
         model_->version(), kSchemaVersion);
  }
  if (model_->subgraphs() == nullptr || model_->subgraphs()->size() == 0) {
    fail(ErrorKind::Malformed, "it has no graph. Convert the model again");
  }
  const wire::Subgraph& graph = *model_->subgraphs()->Get(0);
  read_tensors(graph);
  read_operators(graph);
  inputs_ = within("its inputs", [&] { return positions(graph.inputs(), /*may_omit=*/false); });
  outputs_ = within("its outputs", [&] { return positions(graph.outputs(), /*may_omit=*/false); });
}

/// Tables may share their names and lists, which would let a small file ask for any amount of
/// memory.
void File::count_copies(size_t items) {
  constexpr size_t kMostItemsPerByte = 8;
  if ((copied_items_ += items) > kMostItemsPerByte * bytes().size()) {
    fail(ErrorKind::Malformed,
         "its names and lists are longer than the file. Convert the model again");
  }
}

void File::read_tensors(const wire::Subgraph& graph) {
  NamePool names;
  for (size_t i = 0; graph.tensors() != nullptr && i < graph.tensors()->size(); ++i) {
    TensorInfo& tensor = tensors_.emplace_back(TensorInfo{.def = graph.tensors()->Get(i)});
    const std::string name = text_of(tensor.def->name());
    tensor.name = names.claim(name.empty() ? fmt::format("tensor_{}", i) : name);
    by_name_[tensor.name] = i;
    within(fmt::format("tensor '{}'", tensor.name), [&] {
      tensor.dtype = dtype_of(tensor.def->element());
      tensor.shape = shape_of(*tensor.def);
      tensor.refusal = refusal_of(tensor);
      tensor.quantization = tensor.refusal.empty() ? quantization_of(tensor) : std::nullopt;
    });
    count_copies(name.size() + (tensor.quantization ? tensor.quantization->scales.size() : 0));
  }
}

void File::read_operators(const wire::Subgraph& graph) {
  NamePool names;
  const size_t kind_count = model_->kinds() != nullptr ? model_->kinds()->size() : 0;
  for (size_t i = 0; graph.operators() != nullptr && i < graph.operators()->size(); ++i) {
    OperatorInfo& op = operators_.emplace_back(OperatorInfo{.def = graph.operators()->Get(i)});
    within(fmt::format("operator {}", i), [&] {
      if (op.def->kind() >= kind_count) {
        fail(ErrorKind::Malformed, "it is of kind {}, but the file lists only {}", op.def->kind(),
             kind_count);
      }
      op.type = type_of(*model_->kinds()->Get(op.def->kind()));
      op.inputs = positions(op.def->inputs(), /*may_omit=*/true);
      op.outputs = positions(op.def->outputs(), /*may_omit=*/false);
    });
    // A fused operator's result has the names of all that went into it, between semicolons.
    const std::string& result = op.outputs.empty() ? op.type : tensors_[op.outputs.front()].name;
    op.name = names.claim(result.substr(0, result.find(';', 1)));
    count_copies(result.size() + op.inputs.size() + op.outputs.size());
  }
}

std::vector<size_t> File::positions(const flatbuffers::Vector<int32_t>* list, bool may_omit) const {
  constexpr size_t kLongestList = 4096;
  if (list != nullptr && list->size() > kLongestList) {
    fail(ErrorKind::Limit, "it names {} tensors; the most is {}", list->size(), kLongestList);
  }
  std::vector<size_t> found;
  for (const int64_t position : elements_of<int64_t>(list)) {
    if (position >= std::ssize(tensors_) || position < (may_omit ? -1 : 0)) {
      fail(ErrorKind::Malformed, "it names tensor {}, but there are {}", position, tensors_.size());
    }
    found.push_back(position < 0 ? kNone : static_cast<size_t>(position));
  }
  return found;
}

size_t File::find_tensor(const std::string& name) const {
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? kNone : found->second;
}

std::span<const std::byte> File::stored_bytes(size_t tensor) const {
  const uint32_t position = tensors_[tensor].def->buffer();
  if (position == 0) {
    return {};
  }
  if (model_->buffers() == nullptr || position >= model_->buffers()->size()) {
    fail(ErrorKind::Malformed, "tensor '{}' lies in buffer {}, which the file lacks",
         tensors_[tensor].name, position);
  }
  const wire::Buffer& buffer = *model_->buffers()->Get(position);
  if (buffer.offset() <= 1) {
    return buffer.bytes() == nullptr
               ? std::span<const std::byte>()
               : std::as_bytes(std::span(buffer.bytes()->data(), buffer.bytes()->size()));
  }
  if (buffer.offset() > bytes().size() || buffer.size() > bytes().size() - buffer.offset()) {
    fail(ErrorKind::Malformed, "tensor '{}' lies past the file's end, which must be cut short",
         tensors_[tensor].name);
  }
  return bytes().subspan(buffer.offset(), buffer.size());
}

Tensor File::constant(size_t tensor) const {
  const TensorInfo& info = tensors_[tensor];
  const std::span<const std::byte> stored = stored_bytes(tensor);
  const bool has_no_elements = std::count(info.shape.begin(), info.shape.end(), 0) > 0;
  if (stored.empty() && !has_no_elements) {
    return {};
  }
  return within(fmt::format("tensor '{}'", info.name), [&] {
    const Shape shape = elements_of<int64_t>(info.def->shape());
    require_within(limits_, info.dtype, shape);
    if (info.def->sparsity() != nullptr) {
      return densify(*info.def->sparsity(), stored, info.dtype, shape);
    }
    if (const size_t needed = packed_size(info.dtype, element_count(shape));
        stored.size() < needed) {
      fail(ErrorKind::Malformed, "it has {} bytes, but {} of {} takes {}", stored.size(),
           to_string(shape), name_of(info.dtype), needed);
    }
    return copy_elements(stored, info.dtype, shape);
  });
}

}  // namespace plumb::tflite
