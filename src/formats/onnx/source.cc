#include "formats/onnx/source.h"

#include <algorithm>
#include <unordered_map>

#include "formats/onnx/graph_writer.h"
#include "formats/onnx/prepare.h"
#include "formats/onnx/save_onnx.h"
#include "formats/onnx/tensor_reader.h"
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

/// A cut goes to another folder, or another machine, where the files beside the model are not.
bool embed_external(ModelProto& model, const std::string& path, const Limits& limits) {
  const std::vector<TensorProto*> protos = ExternalTensors(model).list();
  TensorReader reader(path, limits);
  Tensors tensors;
  uint64_t bytes = model.ByteSizeLong();
  for (TensorProto* proto : protos) {
    tensors.push_back(packed(reader.take(*proto)));
    bytes += tensors.back().byte_size();
  }
  if (bytes > SaveOptions().most_embedded_bytes) {
    return false;
  }
  for (size_t i = 0; i < protos.size(); ++i) {
    protos[i]->clear_location();
    protos[i]->clear_external();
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
  explicit OnnxSource(std::unique_ptr<ModelProto> model) : model_(std::move(model)) {}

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
    write_file(path, model.SerializeAsString());
    return FileBindings::of(cut);
  }

 private:
  std::unique_ptr<ModelProto> model_;
};

}  // namespace

std::unique_ptr<SourceFile> open_source(const std::string& path, const Limits& limits) {
  auto model = std::make_unique<ModelProto>();
  if (!parse_file(path, *model) || model->graph().outputs().empty() ||
      !embed_external(*model, path, limits)) {
    return nullptr;
  }
  return std::make_unique<OnnxSource>(std::move(model));
}

}  // namespace plumb::onnx
