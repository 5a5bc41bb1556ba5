#include "candidates/module.h"

#include "candidates/counterparts.h"
#include "ops/quantized/real_bindings.h"
#include "ops/registry.h"
#include "support/error.h"
#include "support/text.h"

namespace plumb {
namespace {

class ModuleCall final : public DynamicOp {
 public:
  struct Results {
    std::vector<std::string> names;
    std::vector<DType> types;
    bool are_inside = false;
  };

  ModuleCall(Module module, std::vector<std::string> input_names, Results results)
      : DynamicOp({.type = "Module",
                   .output_count = results.names.size(),
                   .domain = std::string(kInternalDomain)}),
        module_(std::move(module)),
        input_names_(std::move(input_names)),
        results_(std::move(results)) {}

  std::vector<DType> output_types(InputTypes /*inputs*/) const override { return results_.types; }

  Traits traits() const override { return {.is_whole_model = true}; }

  Tensors run(Inputs inputs, BodyRunner& /*runner*/) const override {
    std::vector<ModuleTensor> given = call({inputs.begin(), inputs.end()}, results_.are_inside);
    std::erase_if(
        given, [&](const ModuleTensor& each) { return each.layer.empty() == results_.are_inside; });
    Tensors outputs;
    for (const size_t place : places_among(item_names(given))) {
      outputs.push_back(given[place].values.converted(results_.types[outputs.size()]).clone());
    }
    return outputs;
  }

  std::vector<ModuleTensor> call(const Tensors& inputs, bool with_layers) const {
    NamedTensors named;
    for (const Tensor& input : inputs) {
      named.push_back({input_names_[named.size()], input});
    }
    return module_(named, with_layers);
  }

  OpPtr tap(const std::string& tensor) const {
    return std::make_shared<ModuleCall>(module_, input_names_,
                                        Results{{tensor}, {DType::Float32}, true});
  }

 private:
  /// By name, and the rest in order. An exporter may have left out the module's last outputs.
  std::vector<size_t> places_among(const std::vector<std::string>& given) const {
    std::vector<size_t> places = match_names(results_.names, given);
    size_t next = 0;
    for (size_t& place : places) {
      while (place == kNone && next < given.size() && !results_.are_inside) {
        place = std::count(places.begin(), places.end(), next) == 0 ? next : kNone;
        ++next;
      }
      if (place == kNone) {
        fail(ErrorKind::Usage, "the reference gives {}, where {} must be among them",
             counted(std::ssize(given), "tensor"), listed(results_.names));
      }
    }
    return places;
  }

  Module module_;
  std::vector<std::string> input_names_;
  Results results_;
};

}  // namespace

Graph graph_of_module(Module module, const Graph& model) {
  Graph graph(model.opset(), model.limits());
  const auto add_bindings = [&](const ValueIds& originals) {
    ValueIds ids;
    for (const ValueId id : originals) {
      const Value& value = model.value(id);
      const DType dtype = binding_params(model, id) ? DType::Float32 : carrier_of(value.dtype);
      ids.push_back(graph.add_value({value.name, dtype, value.declared, {}, value.name}));
    }
    return ids;
  };
  Node call{.name = "module", .sources = {"module"}};
  call.inputs = add_bindings(model.inputs());
  call.outputs = add_bindings(model.outputs());
  ModuleCall::Results results{value_names(graph, call.outputs)};
  for (const ValueId id : call.outputs) {
    results.types.push_back(graph.value(id).dtype);
  }
  call.op = std::make_shared<ModuleCall>(std::move(module), value_names(graph, call.inputs),
                                         std::move(results));
  graph.set_inputs(call.inputs);
  graph.add_node(call);
  graph.set_outputs(call.outputs);
  return graph;
}

const Node* find_module_call(const Graph& graph) {
  const auto found = std::find_if(graph.nodes().begin(), graph.nodes().end(), [](const Node& node) {
    return dynamic_cast<const ModuleCall*>(node.op.get()) != nullptr;
  });
  return found == graph.nodes().end() ? nullptr : &*found;
}

std::vector<ModuleTensor> record_module(const Node& call, const Tensors& inputs) {
  return dynamic_cast<const ModuleCall&>(*call.op).call(inputs, /*with_layers=*/true);
}

OpPtr tap_module(const Node& call, const std::string& tensor) {
  return dynamic_cast<const ModuleCall&>(*call.op).tap(tensor);
}

}  // namespace plumb
