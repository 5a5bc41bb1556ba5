#include "formats/tflite/source.h"

#include <set>

#include "formats/tensorflow/step.h"
#include "formats/tflite/file.h"
#include "ops/evaluate.h"
#include "ops/registry.h"

namespace plumb::tflite {
namespace {

struct Cut {
  std::vector<size_t> inputs;
  std::vector<size_t> outputs;
  std::set<size_t> operators;
  std::set<size_t> tensors;
};

/// Writes a cut in front of the whole old file. A FlatBuffer's offsets point forward, so the new
/// tables can use the old tensors and operators as they are, with fields that plumb does not know.
class CutWriter {
 public:
  CutWriter(const File& file, std::string_view old_bytes, uint64_t old_start)
      : file_(file), old_start_(old_start) {
    constexpr size_t kAlignment = 16;
    builder_.ForceVectorAlignment(old_bytes.size(), 1, kAlignment);
    old_from_end_ =
        builder_.CreateVector(reinterpret_cast<const uint8_t*>(old_bytes.data()), old_bytes.size())
            .o -
        sizeof(flatbuffers::uoffset_t);
  }

  std::string_view write(const Cut& cut) {
    const wire::ModelDef& model = file_.model();
    std::vector<flatbuffers::Offset<wire::OperatorDef>> operators;
    for (const size_t position : cut.operators) {
      operators.push_back(old(file_.operators()[position].def));
    }
    const auto inputs =
        builder_.CreateVector(std::vector<int32_t>(cut.inputs.begin(), cut.inputs.end()));
    const auto outputs =
        builder_.CreateVector(std::vector<int32_t>(cut.outputs.begin(), cut.outputs.end()));
    const std::vector subgraphs = {
        wire::CreateSubgraph(builder_, old(model.subgraphs()->Get(0)->tensors()), inputs, outputs,
                             builder_.CreateVector(operators))};
    const auto graphs = builder_.CreateVector(subgraphs);
    wire::FinishModelDefBuffer(
        builder_,
        wire::CreateModelDef(builder_, model.version(), old(model.kinds()), graphs, 0, buffers()));
    return {reinterpret_cast<const char*>(builder_.GetBufferPointer()), builder_.GetSize()};
  }

  /// Where the old file lies in the one that has been written.
  uint64_t old_start() const { return builder_.GetSize() - old_from_end_; }

 private:
  template <typename T>
  flatbuffers::Offset<T> old(const T* object) const {
    const ptrdiff_t place = reinterpret_cast<const std::byte*>(object) - file_.bytes().data();
    return object == nullptr ? 0 : static_cast<flatbuffers::uoffset_t>(old_from_end_ - place);
  }

  /// Those that count from the file's start have moved with it.
  flatbuffers::Offset<flatbuffers::Vector<flatbuffers::Offset<wire::Buffer>>> buffers() {
    std::vector<flatbuffers::Offset<wire::Buffer>> list;
    for (size_t i = 0; file_.model().buffers() != nullptr && i < file_.model().buffers()->size();
         ++i) {
      const wire::Buffer* buffer = file_.model().buffers()->Get(i);
      list.push_back(
          buffer->offset() > 1
              ? wire::CreateBuffer(builder_, 0, buffer->offset() + old_start_, buffer->size())
              : old(buffer));
    }
    return builder_.CreateVector(list);
  }

  const File& file_;
  uint64_t old_start_;
  flatbuffers::FlatBufferBuilder builder_;
  size_t old_from_end_ = 0;
};

class TfliteSource final : public SourceFile {
 public:
  explicit TfliteSource(std::unique_ptr<const File> file)
      : file_(std::move(file)), writers_(file_->tensors().size(), kNone) {
    for (size_t position = 0; position < file_->operators().size(); ++position) {
      for (const size_t tensor : file_->operators()[position].outputs) {
        writers_[tensor] = position;
      }
    }
  }

  std::string_view extension() const override { return ".tflite"; }

  bool has(const Value& value) const override {
    const size_t tensor = tensor_of(value);
    return tensor != kNone && file_->tensors()[tensor].dtype == value.dtype;
  }

  std::optional<FileBindings> save_cut(const Graph& graph, const std::string& path) const override {
    Cut cut;
    FileBindings bindings;
    for (const bool is_input : {true, false}) {
      std::vector<size_t>& tensors = is_input ? cut.inputs : cut.outputs;
      for (const ValueId id : is_input ? graph.inputs() : graph.outputs()) {
        if (!has(graph.value(id))) {
          return std::nullopt;
        }
        (is_input ? bindings.inputs : bindings.outputs)
            .push_back(binding_of(graph.value(id), is_input));
        if (std::count(tensors.begin(), tensors.end(), tensor_of(graph.value(id))) == 0) {
          tensors.push_back(tensor_of(graph.value(id)));
        }
      }
    }
    if (cut.inputs == file_->inputs() && cut.outputs == file_->outputs()) {
      write_file(path, text());
    } else if (gather(cut)) {
      write_cut(cut, path);
    } else {
      return std::nullopt;
    }
    return bindings;
  }

  FileConstants constants_of(const std::string& node) const override {
    FileConstants constants;
    for (const OperatorInfo& op : file_->operators()) {
      for (size_t tensor : op.name == node ? op.inputs : std::vector<size_t>()) {
        if (tensor != kNone && writers_[tensor] != kNone &&
            file_->operators()[writers_[tensor]].type == "DEQUANTIZE") {
          tensor = file_->operators()[writers_[tensor]].inputs.at(0);
        }
        if (tensor != kNone && is_float(file_->tensors()[tensor].dtype) &&
            file_->tensors()[tensor].def->sparsity() == nullptr &&
            !file_->stored_bytes(tensor).empty()) {
          constants[tensor] = file_->constant(tensor).converted(DType::Float32);
        }
      }
    }
    return constants;
  }

  /// In place, so that the file keeps its signatures, metadata and attached labels.
  void save_with(const FileConstants& constants, const std::string& path) const override {
    std::string bytes(text());
    for (const auto& [tensor, values] : constants) {
      const Tensor stored = values.converted(file_->tensors()[tensor].dtype);
      std::memcpy(&bytes[place_of(tensor)], stored.data(), stored.byte_size());
    }
    write_file(path, bytes);
  }

 private:
  std::string_view text() const {
    return {reinterpret_cast<const char*>(file_->bytes().data()), file_->bytes().size()};
  }
  size_t place_of(size_t tensor) const {
    return file_->stored_bytes(tensor).data() - file_->bytes().data();
  }

  bool is_moved(const Value& value) const {
    return value.name.ends_with(tensorflow::kMovedSuffix) &&
           file_->find_tensor(value.name) == kNone;
  }

  size_t tensor_of(const Value& value) const {
    const size_t suffix = is_moved(value) ? tensorflow::kMovedSuffix.size() : 0;
    return file_->find_tensor(value.name.substr(0, value.name.size() - suffix));
  }

  FileBinding binding_of(const Value& value, bool is_input) const {
    const flatbuffers::String* name = file_->tensors()[tensor_of(value)].def->name();
    FileBinding binding{name != nullptr ? name->str() : ""};
    if (is_moved(value)) {
      binding.convert = [is_input](const Tensor& x) {
        const size_t rank = std::max<size_t>(x.rank(), 3);
        const Shape order =
            is_input ? tensorflow::restored_order(rank) : tensorflow::moved_order(rank);
        return evaluate(make_op({"Transpose", {{"perm", order}}}), {x}).front();
      };
    }
    return binding;
  }

  /// Adds what the outputs need. False if that is an input of the file's which the cut lacks.
  bool gather(Cut& cut) const {
    cut.tensors = {cut.inputs.begin(), cut.inputs.end()};
    for (std::vector<size_t> pending = cut.outputs; !pending.empty();) {
      const size_t tensor = pending.back();
      pending.pop_back();
      if (tensor == kNone || !cut.tensors.insert(tensor).second) {
        continue;
      }
      if (writers_[tensor] != kNone) {
        const std::vector<size_t>& inputs = file_->operators()[writers_[tensor]].inputs;
        cut.operators.insert(writers_[tensor]);
        pending.insert(pending.end(), inputs.begin(), inputs.end());
      } else if (std::count(file_->inputs().begin(), file_->inputs().end(), tensor) > 0) {
        return false;
      }
    }
    return file_->bytes().size() < FLATBUFFERS_MAX_BUFFER_SIZE / 2;
  }

  void write_cut(const Cut& cut, const std::string& path) const {
    std::string bytes(text());
    for (const bool is_needed : {false, true}) {  // In this order, since tensors may share bytes.
      for (size_t tensor = 0; tensor < writers_.size(); ++tensor) {
        const std::span<const std::byte> stored = file_->stored_bytes(tensor);
        if (!stored.empty() && !is_needed) {
          std::memset(&bytes[place_of(tensor)], 0, stored.size());
        } else if (!stored.empty() && cut.tensors.contains(tensor)) {
          std::memcpy(&bytes[place_of(tensor)], stored.data(), stored.size());
        }
      }
    }
    CutWriter trial(*file_, bytes, 0);
    trial.write(cut);
    write_file(path, CutWriter(*file_, bytes, trial.old_start()).write(cut));
  }

  std::unique_ptr<const File> file_;
  std::vector<size_t> writers_;  // the operator, by tensor
};

}  // namespace

std::unique_ptr<SourceFile> open_source(const std::string& path, const Limits& limits) {
  std::unique_ptr<const File> file = File::open(path, limits);
  return file ? std::make_unique<TfliteSource>(std::move(file)) : nullptr;
}

}  // namespace plumb::tflite
