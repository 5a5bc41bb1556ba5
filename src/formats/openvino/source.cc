#include "formats/openvino/source.h"

#include <filesystem>
#include <set>

#include "formats/openvino/ir_writer.h"
#include "formats/openvino/layer.h"
#include "graph/match.h"
#include "ops/evaluate.h"
#include "support/text.h"

namespace plumb::openvino {
namespace {

using Conversion = std::function<Tensor(const Tensor&)>;

/// A Q or DQ node as a function of its first input.
Conversion conversion_of(const Graph& graph, const Node& node) {
  return [op = node.op, scale = graph.constant(node.input(1)),
          zero = graph.constant(node.input(2))](const Tensor& x) {
    return evaluate(op, {x.converted(carrier_of(x.dtype())), scale, zero}).front();
  };
}

pugi::xml_attribute attribute_of(pugi::xml_node node, const char* name) {
  return node.attribute(name) ? node.attribute(name) : node.append_attribute(name);
}

/// A port's precision, such as "FP16", as a Parameter spells it.
std::string element_type_of(pugi::xml_node port) {
  const std::string precision = lowercase(port.attribute("precision").value());
  return precision == "bool" ? "boolean" : replaced(precision, "fp", "f");
}

pugi::xml_node nth_port(pugi::xml_node layer, const char* side, size_t position) {
  return *std::next(layer.child(side).children("port").begin(), static_cast<ptrdiff_t>(position));
}

class IrSource final : public SourceFile {
 public:
  IrSource(std::unique_ptr<IrFiles> files, const Graph& as_read, LoadOptions options)
      : files_(std::move(files)), options_(std::move(options)), network_(files_->root(), names_) {
    for (const size_t result : network_.layers_of("Result")) {
      results_[network_.result_name(result)] = network_.layers()[result].inputs.front();
    }
    for (const Node& node : as_read.nodes()) {
      const NodeMatch quantize =
          NodeMatch::producer(as_read, node.input(0)).has(&Traits::quantizes);
      if (quantize && node.op->traits().dequantizes) {
        grids_[as_read.value(node.inputs[0]).name] = {conversion_of(as_read, *quantize),
                                                      conversion_of(as_read, node)};
      }
    }
  }

  std::string_view extension() const override { return ".xml"; }
  bool has(const Value& value) const override { return port_of(value).has_value(); }

  std::vector<std::string> files_at(const std::string& path) const override {
    return {path, std::filesystem::path(path).replace_extension(".bin").string()};
  }

  std::optional<FileBindings> save_cut(const Graph& cut, const std::string& path) const override {
    const auto is_in_file = [&](ValueId id) { return has(cut.value(id)); };
    if (!std::all_of(cut.inputs().begin(), cut.inputs().end(), is_in_file) ||
        !std::all_of(cut.outputs().begin(), cut.outputs().end(), is_in_file)) {
      return std::nullopt;
    }
    Cut writing(*this);
    FileBindings bindings;
    for (const ValueId id : cut.inputs()) {
      bindings.inputs.push_back(writing.add_input(cut.value(id)));
    }
    for (const ValueId id : cut.outputs()) {
      if (!writing.copy_layers_before(*port_of(cut.value(id)))) {
        return std::nullopt;
      }
      bindings.outputs.push_back(writing.add_output(cut.value(id)));
    }
    writing.save(files_at(path));
    return bindings;
  }

  /// A constant's number is its layer's position. A normalization's epsilon counts as one.
  FileConstants constants_of(const std::string& node) const override {
    FileConstants constants;
    const std::vector<LayerDef>& layers = network_.layers();
    const auto reader = std::find_if(layers.begin(), layers.end(),
                                     [&](const LayerDef& layer) { return layer.name == node; });
    if (reader == layers.end()) {
      return constants;
    }
    if (const pugi::xml_attribute epsilon = epsilon_of(reader->xml)) {
      constants[reader - layers.begin()] = Tensor::scalar(epsilon.as_float());
    }
    Reading reading{*files_, options_};
    Scope scope(reading, pugi::xml_node(), 0);
    for (Port port : reader->inputs) {
      while (only_rearranges(layers[port.layer])) {
        port = layers[port.layer].inputs.front();
      }
      const Tensor values = layers[port.layer].type == "Const"
                                ? read_constant(Layer(scope, layers[port.layer]))
                                : Tensor();
      if (values.dtype() == DType::Float32) {
        constants[port.layer] = values;
      }
    }
    return constants;
  }

  void save_with(const FileConstants& constants, const std::string& path) const override {
    IrWriter writer(*files_);
    for (size_t position = 0; position < network_.layers().size(); ++position) {
      const pugi::xml_node layer = writer.copy(network_.layers()[position].xml);
      const auto changed = constants.find(position);
      if (changed != constants.end() && epsilon_of(layer)) {
        epsilon_of(layer) = static_cast<float>(changed->second.to_double());
      } else if (changed != constants.end()) {
        const std::string type = layer.child("data").attribute("element_type").value();
        const Tensor stored = changed->second.converted(
            type == "f32" ? DType::Float32 : (type == "f16" ? DType::Float16 : DType::BFloat16));
        layer.child("data").attribute("offset") =
            writer.append({stored.data(), stored.byte_size()});
      }
    }
    writer.copy_the_rest();
    writer.save(files_at(path));
  }

 private:
  /// Between the levels of a FakeQuantize and its reals, which are all that the file has.
  struct Grid {
    Conversion quantize;
    Conversion dequantize;
  };

  class Cut {
   public:
    explicit Cut(const IrSource& source)
        : source_(source), layers_(source.network_.layers()), writer_(*source.files_) {}

    /// Levels enter before their FakeQuantize, which leaves them as they are. Without it, the
    /// layers after it would not run on integers.
    FileBinding add_input(const Value& value) {
      const Port port = *source_.port_of(value);
      const Grid* grid = source_.grid_of(value);
      const LayerDef& maker = layers_[port.layer];
      pugi::xml_node own;
      if (maker.type == "Parameter") {
        own = nth_port(copied_[port.layer] = writer_.copy(maker.xml), "output", 0);
      } else {
        own = add_parameter(value, source_.network_.output(port).xml);
        (grid != nullptr ? fed_ : replaced_)[{port.layer, port.output}] = own;
      }
      const std::string name = name_port(own);
      return {name, grid != nullptr ? grid->dequantize : [](const Tensor& x) {
                return x.converted(carrier_of(x.dtype()));
              }};
    }

    /// False if they need an input of the file's which the cut lacks.
    bool copy_layers_before(Port last) {
      std::set<size_t> wanted;
      for (std::vector<Port> pending = {last}; !pending.empty();) {
        const Port port = pending.back();
        pending.pop_back();
        if (!port_in_cut(port) && wanted.insert(port.layer).second) {
          const std::vector<Port>& inputs = layers_[port.layer].inputs;
          pending.insert(pending.end(), inputs.begin() + (fed_.contains({port.layer, 0}) ? 1 : 0),
                         inputs.end());
        }
      }
      for (const size_t position : wanted) {
        copied_[position] = writer_.copy(layers_[position].xml);
      }
      for (const size_t position : wanted) {
        for (size_t i = 0; i < layers_[position].inputs.size(); ++i) {
          const auto fed = i == 0 ? fed_.find({position, 0}) : fed_.end();
          writer_.connect(
              fed != fed_.end() ? fed->second : port_in_cut(layers_[position].inputs[i]),
              nth_port(copied_[position], "input", i));
        }
      }
      return std::none_of(wanted.begin(), wanted.end(),
                          [&](size_t position) { return layers_[position].type == "Parameter"; });
    }

    FileBinding add_output(const Value& value) {
      const pugi::xml_node port = port_in_cut(*source_.port_of(value));
      const std::string name = name_port(port);
      if (results_.insert(name).second) {
        writer_.connect(port, writer_.add_terminal("Result", "input", name + "/result", port));
      }
      const Grid* grid = source_.grid_of(value);
      return {name, grid != nullptr ? grid->quantize : nullptr};
    }

    void save(const std::vector<std::string>& paths) const { writer_.save(paths); }

   private:
    using PortMap = std::map<std::pair<size_t, size_t>, pugi::xml_node>;

    /// Null if it has not been copied yet.
    pugi::xml_node port_in_cut(Port port) const {
      if (const auto found = replaced_.find({port.layer, port.output}); found != replaced_.end()) {
        return found->second;
      }
      const auto layer = copied_.find(port.layer);
      return layer == copied_.end() ? pugi::xml_node()
                                    : nth_port(layer->second, "output", port.output);
    }

    pugi::xml_node add_parameter(const Value& value, pugi::xml_node old_port) {
      pugi::xml_node port =
          writer_.add_terminal("Parameter", "output", value.name + "/input", old_port);
      std::vector<std::string> sizes;
      port.remove_children();
      for (const Dim& dim : value.declared.value_or(DeclaredShape())) {
        sizes.push_back(std::to_string(dim.size));
        port.append_child("dim").text() = sizes.back().c_str();
      }
      pugi::xml_node data = port.parent().parent().prepend_child("data");
      data.append_attribute("shape") = value.declared ? join(sizes, ",").c_str() : "...";
      data.append_attribute("element_type") = element_type_of(old_port).c_str();
      return port;
    }

    /// A name for the runner to know the tensor by. It has no comma, unlike some of the user's.
    static std::string name_port(pugi::xml_node port) {
      std::string name = fmt::format("port_{}_{}", port.parent().parent().attribute("id").value(),
                                     port.attribute("id").value());
      attribute_of(port, "names") = name.c_str();
      return name;
    }

    const IrSource& source_;
    const std::vector<LayerDef>& layers_;
    IrWriter writer_;
    std::map<size_t, pugi::xml_node> copied_;
    PortMap replaced_;  // the new Parameters that stand for these ports
    PortMap fed_;       // those that are the data of the FakeQuantize with this port
    std::set<std::string> results_;
  };

  static pugi::xml_attribute epsilon_of(pugi::xml_node layer) {
    const pugi::xml_node data = layer.child("data");
    return data.attribute("eps") ? data.attribute("eps") : data.attribute("epsilon");
  }

  static bool only_rearranges(const LayerDef& layer) {
    constexpr auto kTypes = std::to_array<std::string_view>(
        {"Convert", "Reshape", "Squeeze", "Transpose", "Unsqueeze"});
    return !layer.inputs.empty() && std::count(kTypes.begin(), kTypes.end(), layer.type) > 0;
  }

  const Grid* grid_of(const Value& value) const {
    const auto found = grids_.find(value.name);
    return found == grids_.end() ? nullptr : &found->second;
  }

  /// A narrow copy of a tensor stands for it too, since OpenVINO chooses its own types.
  std::optional<Port> port_of(const Value& value) const {
    std::string name = value.source.empty() ? value.name : value.source;
    if (grid_of(value) != nullptr && name.ends_with(kLevelsSuffix)) {
      name.resize(name.size() - kLevelsSuffix.size());
    }
    const auto result = results_.find(name);
    return result != results_.end() ? result->second : network_.find_tensor(name);
  }

  std::unique_ptr<IrFiles> files_;
  LoadOptions options_;
  Names names_;
  Network network_;
  std::map<std::string, Port> results_;
  std::map<std::string, Grid> grids_;  // by the name of the levels
};

}  // namespace

std::unique_ptr<SourceFile> open_source(const std::string& path, const Graph& as_read,
                                        const LoadOptions& options) {
  std::unique_ptr<IrFiles> files = IrFiles::open(path, options.weights);
  return files ? std::make_unique<IrSource>(std::move(files), as_read, options) : nullptr;
}

}  // namespace plumb::openvino
