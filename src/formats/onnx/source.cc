#include "formats/onnx/source.h"

#include <algorithm>
#include <unordered_map>

#include "formats/onnx/graph_writer.h"
#include "formats/onnx/parse_file.h"
#include "formats/onnx/prepare.h"
#include "formats/onnx/save_onnx.h"
#include "formats/onnx/tensor_reader.h"
#include "formats/onnx/write_model.h"
#include "support/files.h"
#include "tensor/low_bit_tensors.h"

namespace plumb::onnx {
namespace {

using NameSet = std::unordered_set<std::string>;

template <typename T, typename Keep>
void keep_only(Repeated<T>& items, const Keep& keep) {
  const auto end = std::stable_partition(items.pointer_begin(), items.pointer_end(),
                                         [&](const T* item) { return keep(*item); });
  const auto kept = static_cast<int>(end - items.pointer_begin());
  items.DeleteSubrange(kept, items.size() - kept);
}

/// The tensors of a model whose elements are in other files, wherever they stand.
class ExternalTensors {
 public:
  explicit ExternalTensors(ModelProto& model) {
    collect(*model.mutable_graph());
    for (FunctionProto& function : *model.mutable_functions()) {
      collect_all(*function.mutable_nodes());
      collect_all(*function.mutable_defaults());
    }
  }

  const std::vector<TensorProto*>& list() const { return tensors_; }

 private:
  template <typename Proto>
  void collect_all(Repeated<Proto>& protos) {
    for (Proto& proto : protos) {
      collect(proto);
    }
  }

  void collect(GraphProto& graph) {
    collect_all(*graph.mutable_initializers());
    collect_all(*graph.mutable_sparse_initializers());
    collect_all(*graph.mutable_nodes());
  }

  void collect(NodeProto& node) { collect_all(*node.mutable_attributes()); }

  void collect(AttributeProto& attribute) {
    if (attribute.has_tensor()) {
      collect(*attribute.mutable_tensor());
    } else if (attribute.has_sparse_tensor()) {
      collect(*attribute.mutable_sparse_tensor());
    } else if (attribute.has_graph()) {
      collect(*attribute.mutable_graph());
    }
  }

  void collect(SparseTensorProto& tensor) {
    collect(*tensor.mutable_values());
    if (tensor.has_indices()) {
      collect(*tensor.mutable_indices());
    }
  }

  void collect(TensorProto& tensor) {
    if (tensor.location() == kExternalLocation) {
      tensors_.push_back(&tensor);
    }
  }

  std::vector<TensorProto*> tensors_;
};

/// The bytes of the main graph's initializers, by name. Every cut shares them.
using Weights = std::unordered_map<std::string, Tensor>;

Tensor take_external(TensorProto& proto, TensorReader& reader) {
  Tensor bytes = packed(reader.take(proto));
  proto.clear_location();
  proto.clear_external();
  return bytes;
}

Weights take_weights(GraphProto& graph, TensorReader& reader) {
  Weights weights;
  for (TensorProto& proto : *graph.mutable_initializers()) {
    if (proto.location() == kExternalLocation) {
      weights[proto.name()] = take_external(proto, reader);
    } else if (!proto.raw().empty()) {
      const std::shared_ptr<const std::string> raw(proto.release_raw());
      weights[proto.name()] = Tensor::borrow(DType::UInt8, {std::ssize(*raw)}, raw->data(), raw);
    }
  }
  return weights;
}

/// A cut goes to another folder, or another machine, where the files beside the model are not.
/// Returns whether the model fits in one file.
bool embed_external(ModelProto& model, const Weights& weights, TensorReader& reader) {
  const std::vector<TensorProto*> protos = ExternalTensors(model).list();
  Tensors tensors;
  uint64_t bytes = model.ByteSizeLong();
  for (const auto& entry : weights) {
    bytes += entry.second.byte_size();
  }
  for (TensorProto* proto : protos) {
    tensors.push_back(take_external(*proto, reader));
    bytes += tensors.back().byte_size();
  }
  if (bytes > SaveOptions().most_embedded_bytes) {
    return false;
  }
  for (size_t i = 0; i < protos.size(); ++i) {
    protos[i]->set_raw(tensors[i].data(), tensors[i].byte_size());
  }
  return true;
}

NameSet names_of(const Graph& graph, const std::vector<ValueId>& ids) {
  NameSet names;
  for (const ValueId id : ids) {
    names.insert(graph.value(id).name);
  }
  return names;
}

NameSet names_of(const Repeated<ValueProto>& values) {
  NameSet names;
  for (const ValueProto& value : values) {
    names.insert(value.name());
  }
  return names;
}

bool includes(const NameSet& all, const NameSet& some) {
  return std::all_of(some.begin(), some.end(),
                     [&](const std::string& name) { return all.contains(name); });
}

/// The tensors on which `outputs` depend, back as far as `inputs`.
NameSet names_needed(const GraphProto& graph, const NameSet& inputs, const NameSet& outputs) {
  std::unordered_map<std::string_view, const NodeProto*> producers;
  for (const NodeProto& node : graph.nodes()) {
    for (const std::string& output : node.outputs()) {
      producers[output] = &node;
    }
  }
  NameSet needed;
  for (std::vector<std::string> pending(outputs.begin(), outputs.end()); !pending.empty();) {
    const std::string name = std::move(pending.back());
    pending.pop_back();
    const auto producer = producers.find(name);
    if (name.empty() || inputs.contains(name) || !needed.insert(name).second ||
        producer == producers.end()) {
      continue;
    }
    const std::vector<std::string> captured = outer_names(*producer->second);
    pending.insert(pending.end(), captured.begin(), captured.end());
    pending.insert(pending.end(), producer->second->inputs().begin(),
                   producer->second->inputs().end());
  }
  return needed;
}

void drop_unneeded(GraphProto& graph, const NameSet& inputs, const NameSet& outputs) {
  const NameSet needed = names_needed(graph, inputs, outputs);
  const auto is_needed = [&](const auto& named) { return needed.contains(named.name()); };
  keep_only(*graph.mutable_nodes(), [&](const NodeProto& node) {
    return std::any_of(node.outputs().begin(), node.outputs().end(),
                       [&](const std::string& name) { return needed.contains(name); });
  });
  keep_only(*graph.mutable_initializers(), is_needed);
  keep_only(*graph.mutable_sparse_initializers(),
            [&](const SparseTensorProto& tensor) { return is_needed(tensor.values()); });
  keep_only(*graph.mutable_declarations(), is_needed);
  keep_only(*graph.mutable_inputs(), [&](const ValueProto& input) {
    return is_needed(input) || inputs.contains(input.name());
  });
  keep_only(*graph.mutable_outputs(),
            [&](const ValueProto& output) { return outputs.contains(output.name()); });
}

void add_bindings(const Graph& cut, const std::vector<ValueId>& ids, Repeated<ValueProto>& values) {
  NameSet present = names_of(values);
  for (const ValueId id : ids) {
    if (present.insert(cut.value(id).name).second) {
      write_value(cut.value(id), cut.value(id).name, *values.Add());
    }
  }
}

class OnnxSource final : public SourceFile {
 public:
  OnnxSource(std::unique_ptr<ModelProto> model, Weights weights)
      : model_(std::move(model)), weights_(std::move(weights)) {}

  std::string_view extension() const override { return ".onnx"; }

  /// A cut that only adds outputs keeps everything. One inside a function cannot be written.
  std::optional<FileBindings> save_cut(const Graph& cut, const std::string& path) const override {
    const NameSet inputs = names_of(cut, cut.inputs());
    const NameSet outputs = names_of(cut, cut.outputs());
    const NameSet defined = names_defined(model_->graph());
    if (!includes(defined, inputs) || !includes(defined, outputs)) {
      return std::nullopt;
    }

    ModelProto model = *model_;
    GraphProto& graph = *model.mutable_graph();
    if (!includes(names_of(graph.inputs()), inputs) ||
        !includes(outputs, names_of(graph.outputs()))) {
      drop_unneeded(graph, inputs, outputs);
    }
    add_bindings(cut, cut.inputs(), *graph.mutable_inputs());
    add_bindings(cut, cut.outputs(), *graph.mutable_outputs());
    std::vector<PendingTensor> embedded;
    for (TensorProto& initializer : *graph.mutable_initializers()) {
      if (const auto found = weights_.find(initializer.name()); found != weights_.end()) {
        embedded.push_back({&initializer, found->second});
      }
    }
    AtomicFile file(path);
    write_model(std::move(model), embedded, file, path);
    file.commit();
    return FileBindings::of(cut);
  }

 private:
  std::unique_ptr<ModelProto> model_;
  Weights weights_;
};

}  // namespace

std::unique_ptr<SourceFile> open_source(const std::string& path, const Limits& limits) {
  auto model = std::make_unique<ModelProto>();
  if (!parse_file(path, *model) || model->graph().outputs().empty()) {
    return nullptr;
  }
  TensorReader reader(path, limits);
  Weights weights = take_weights(*model->mutable_graph(), reader);
  return embed_external(*model, weights, reader)
             ? std::make_unique<OnnxSource>(std::move(model), std::move(weights))
             : nullptr;
}

}  // namespace plumb::onnx
