#pragma once

// A TFLite file, verified, with its tensors and operators under unique names.

#include <cstring>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "formats/draft/draft.h"
#include "formats/tflite/schema_generated.h"
#include "support/files.h"

namespace plumb::tflite {

struct TensorInfo {
  const wire::TensorDef* def = nullptr;
  std::string name;
  DType dtype = DType::Undefined;  ///< Undefined for one that plumb lacks, such as strings.
  Shape shape;                     ///< Sizes may be kOpen.
  std::optional<Quantization> quantization;
  std::string refusal;  ///< Set if plumb cannot hold it.
};

struct OperatorInfo {
  const wire::OperatorDef* def = nullptr;
  std::string name;            ///< The file has none, so it is called after its first result.
  std::string type;            ///< "CONV_2D", or a custom operator's own name.
  std::vector<size_t> inputs;  ///< Positions among the tensors, or kNone.
  std::vector<size_t> outputs;
};

/// "operator 'conv1' (CONV_2D)", for messages.
std::string describe(const OperatorInfo& op);

/// The elements of a list, which may be absent. Writers do not always align them.
template <typename To, typename From>
std::vector<To> elements_of(const flatbuffers::Vector<From>* list) {
  std::vector<From> elements(list != nullptr ? list->size() : 0);
  if (!elements.empty()) {
    std::memcpy(elements.data(), list->Data(), elements.size() * sizeof(From));
  }
  return {elements.begin(), elements.end()};
}

/// The first subgraph, which is the one that an interpreter runs.
class File {
 public:
  /// Null if the file is in another format. Fails if it is damaged.
  static std::unique_ptr<const File> open(const std::string& path, const Limits& limits);

  File(std::unique_ptr<const MappedFile> bytes, const Limits& limits);

  std::span<const std::byte> bytes() const { return bytes_->bytes(); }
  const wire::ModelDef& model() const { return *model_; }
  const std::vector<TensorInfo>& tensors() const { return tensors_; }
  const std::vector<OperatorInfo>& operators() const { return operators_; }
  const std::vector<size_t>& inputs() const { return inputs_; }
  const std::vector<size_t>& outputs() const { return outputs_; }

  /// kNone if there is no such tensor.
  size_t find_tensor(const std::string& name) const;

  /// Where a tensor's elements lie in the file. Empty unless it is a constant.
  std::span<const std::byte> stored_bytes(size_t tensor) const;

  /// A dense copy of them, with 4-bit levels in 8 bits. Absent unless it is a constant.
  Tensor constant(size_t tensor) const;

 private:
  void count_copies(size_t items);
  void read_tensors(const wire::Subgraph& graph);
  void read_operators(const wire::Subgraph& graph);
  std::vector<size_t> positions(const flatbuffers::Vector<int32_t>* list, bool may_omit) const;

  std::unique_ptr<const MappedFile> bytes_;
  Limits limits_;
  size_t copied_items_ = 0;
  const wire::ModelDef* model_ = nullptr;
  std::vector<TensorInfo> tensors_;
  std::unordered_map<std::string, size_t> by_name_;
  std::vector<OperatorInfo> operators_;
  std::vector<size_t> inputs_;
  std::vector<size_t> outputs_;
};

}  // namespace plumb::tflite
