#include <algorithm>

#include "formats/onnx/prepare.h"
#include "ops/registry.h"
#include "support/error.h"
#include "support/text.h"

namespace plumb::onnx {
namespace {

// A few kilobytes of functions that each call the next twice would otherwise fill the memory.
constexpr int64_t kMaxInlinedNodes = 500'000;
constexpr size_t kMaxInlinedBytes = size_t{1} << 30;

std::string key_of(const std::string& domain, const std::string& name,
                   const std::string& overload) {
  return plain_domain(domain) + '\0' + name + '\0' + overload;
}

const AttributeProto* find_attribute(const Repeated<AttributeProto>& attributes,
                                     const std::string& name) {
  const auto found = std::find_if(attributes.begin(), attributes.end(),
                                  [&](const AttributeProto& each) { return each.name() == name; });
  return found == attributes.end() ? nullptr : &*found;
}

void reserve_value_names(const GraphProto& graph, NamePool& names) {
  for (const std::string& name : names_defined(graph)) {
    names.reserve(name);
  }
  for (const NodeProto& node : graph.nodes()) {
    for (const AttributeProto& attribute : node.attributes()) {
      if (attribute.has_graph()) {
        reserve_value_names(attribute.graph(), names);
      }
    }
  }
}

/// What all calls have expanded to. It is told before each copy, since one call can repeat a large
/// attribute or a long name without end.
class Growth {
 public:
  void add(const FunctionProto& function, size_t bytes, int64_t nodes = 0) {
    bytes_ += bytes;
    nodes_ += nodes;
    if (nodes_ > kMaxInlinedNodes || bytes_ > kMaxInlinedBytes) {
      fail(ErrorKind::Limit,
           "its functions, such as {}, expand past the limit of {} nodes or 1 GiB", function.name(),
           with_commas(kMaxInlinedNodes));
    }
  }

 private:
  size_t bytes_ = 0;
  int64_t nodes_ = 0;
};

/// One call of a function: turns the function's names and attribute references into the caller's.
class Call {
 public:
  Call(const NodeProto& caller, const FunctionProto& function, NamePool& value_names,
       Growth& growth)
      : caller_(caller), function_(function), value_names_(value_names), growth_(growth) {}

  Repeated<NodeProto> nodes() {
    if (caller_.inputs_size() > function_.inputs_size() ||
        caller_.outputs_size() > function_.outputs_size()) {
      fail(ErrorKind::Malformed,
           "node '{}' has {} and {}, but the function {} that it calls has {} and {}",
           caller_.name(), counted(caller_.inputs_size(), "input"),
           counted(caller_.outputs_size(), "output"), function_.name(), function_.inputs_size(),
           function_.outputs_size());
    }
    growth_.add(function_, function_.ByteSizeLong(), function_.nodes_size());
    for (int i = 0; i < function_.inputs_size(); ++i) {
      names_[function_.inputs(i)] = i < caller_.inputs_size() ? caller_.inputs(i) : "";
    }
    const Repeated<NodeProto> copies = bind_outputs();
    Repeated<NodeProto> body = function_.nodes();
    for (NodeProto& node : body) {
      adapt(node);
    }
    body.MergeFrom(copies);
    return body;
  }

 private:
  std::string scoped(const std::string& name) {
    growth_.add(function_, caller_.name().size());
    return caller_.name() + "/" + name;
  }

  /// Returns an Identity for each output that is also an input or an earlier output.
  Repeated<NodeProto> bind_outputs() {
    Repeated<NodeProto> copies;
    for (int i = 0; i < caller_.outputs_size(); ++i) {
      const std::string& output = caller_.outputs(i);
      if (!output.empty() && !names_.emplace(function_.outputs(i), output).second) {
        NodeProto& copy = *copies.Add();
        copy.set_name(scoped("Identity"));
        copy.set_type("Identity");
        copy.add_inputs(function_.outputs(i));
        rename(*copy.mutable_inputs(0));
        copy.add_outputs(output);
      }
    }
    return copies;
  }

  void rename(std::string& name) {
    if (name.empty()) {
      return;
    }
    const auto [entry, is_new] = names_.try_emplace(name);
    if (is_new) {
      entry->second = value_names_.claim(scoped(name));
    }
    growth_.add(function_, entry->second.size());
    name = entry->second;
  }

  void adapt(NodeProto& node) {
    node.set_name(scoped(node.name().empty() ? node.type() : node.name()));
    for (auto* names : {node.mutable_inputs(), node.mutable_outputs()}) {
      for (std::string& name : *names) {
        rename(name);
      }
    }
    for (const OpsetProto& opset : function_.opsets()) {
      if (plain_domain(opset.domain()) == plain_domain(node.domain())) {
        node.set_function_opset(opset.version());
      }
    }
    Repeated<AttributeProto> attributes;
    attributes.Swap(node.mutable_attributes());
    for (AttributeProto& attribute : attributes) {
      if (attribute.reference().empty()) {
        if (attribute.has_graph()) {
          adapt(*attribute.mutable_graph());
        }
        *node.add_attributes() = std::move(attribute);
      } else if (const AttributeProto* argument = argument_for(attribute.reference())) {
        growth_.add(function_, argument->ByteSizeLong());
        AttributeProto& bound = *node.add_attributes();
        bound = *argument;
        bound.set_name(attribute.name());
      }
    }
  }

  void adapt(GraphProto& body) {
    for (auto* values :
         {body.mutable_inputs(), body.mutable_outputs(), body.mutable_declarations()}) {
      for (ValueProto& value : *values) {
        rename(*value.mutable_name());
      }
    }
    for (TensorProto& initializer : *body.mutable_initializers()) {
      rename(*initializer.mutable_name());
    }
    for (SparseTensorProto& initializer : *body.mutable_sparse_initializers()) {
      rename(*initializer.mutable_values()->mutable_name());
    }
    for (NodeProto& node : *body.mutable_nodes()) {
      adapt(node);
    }
  }

  const AttributeProto* argument_for(const std::string& name) const {
    const AttributeProto* given = find_attribute(caller_.attributes(), name);
    return given != nullptr ? given : find_attribute(function_.defaults(), name);
  }

  const NodeProto& caller_;
  const FunctionProto& function_;
  NamePool& value_names_;
  Growth& growth_;
  std::unordered_map<std::string, std::string> names_;
};

class Inliner {
 public:
  Inliner(const ModelProto& model, const Limits& limits) : limits_(limits) {
    for (const FunctionProto& function : model.functions()) {
      const bool is_standard =
          plain_domain(function.domain()).empty() && find_op("", function.name()) != nullptr;
      if (!is_standard) {
        functions_[key_of(function.domain(), function.name(), function.overload())] = &function;
      }
    }
    reserve_value_names(model.graph(), value_names_);
  }

  void expand(GraphProto& graph, int64_t call_depth, int64_t graph_depth) {
    limits_.require_nesting(graph_depth, "subgraphs");
    Repeated<NodeProto> nodes;
    nodes.Swap(graph.mutable_nodes());
    append(nodes, graph, call_depth, graph_depth);
  }

 private:
  void append(Repeated<NodeProto>& nodes, GraphProto& graph, int64_t call_depth,
              int64_t graph_depth) {
    for (NodeProto& node : nodes) {
      const auto function = functions_.find(key_of(node.domain(), node.type(), node.overload()));
      if (function != functions_.end()) {
        Repeated<NodeProto> body = instantiate(node, *function->second, call_depth);
        append(body, graph, call_depth + 1, graph_depth);
        continue;
      }
      for (AttributeProto& attribute : *node.mutable_attributes()) {
        if (attribute.has_graph()) {
          expand(*attribute.mutable_graph(), call_depth, graph_depth + 1);
        }
      }
      *graph.add_nodes() = std::move(node);
    }
  }

  Repeated<NodeProto> instantiate(const NodeProto& caller, const FunctionProto& function,
                                  int64_t call_depth) {
    limits_.require_nesting(call_depth + 1,
                            fmt::format("function {} calls itself, or calls", function.name()));
    return Call(caller, function, value_names_, growth_).nodes();
  }

  std::unordered_map<std::string, const FunctionProto*> functions_;
  Limits limits_;
  NamePool value_names_;
  Growth growth_;
};

}  // namespace

void inline_functions(ModelProto& model, const Limits& limits) {
  Inliner(model, limits).expand(*model.mutable_graph(), 0, 0);
}

}  // namespace plumb::onnx
