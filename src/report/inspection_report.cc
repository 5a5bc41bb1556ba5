#include "report/inspection_report.h"

#include <fmt/core.h>

#include <map>

#include "ops/families.h"
#include "ops/registry.h"
#include "report/findings.h"
#include "support/text.h"

namespace plumb {
namespace {

constexpr size_t kMostLayersListed = 50;
constexpr size_t kCostliestLayersListed = 10;
constexpr size_t kMostOperatorsListed = 12;

std::string type_text(DType type) {
  return type == DType::Undefined ? "?" : std::string(name_of(type));
}

std::string count_text(int64_t count) {
  return count == 0 ? "" : with_commas(count);
}

/// "[batch]x10 = 1x10", or just one of them where the other adds nothing.
std::string binding_shape_text(const TensorSummary& tensor) {
  const std::string declared = tensor.declared ? to_string(*tensor.declared) : "";
  if (!tensor.shape) {
    return declared.empty() ? "?" : declared;
  }
  std::string computed = to_string(*tensor.shape);
  if (declared.empty() || declared == computed) {
    return computed;
  }
  return fits(*tensor.declared, *tensor.shape) ? fmt::format("{} = {}", declared, computed)
                                               : fmt::format("{}, declared {}", computed, declared);
}

void print_shape_verdict(Terminal& out, const Inspection& inspection) {
  int64_t unsupported = 0;
  for (const UnsupportedNodes& group : inspection.unsupported) {
    unsupported += std::ssize(group.nodes);
  }
  const std::string refusal =
      unsupported > 0 ? "; plumb cannot run " + counted(unsupported, "node") : "";
  if (!inspection.findings.empty()) {
    out.paragraph({styled("FAIL", Style::Bad), "  shapes do not fit", refusal});
    return;
  }
  const std::string extent =
      inspection.unchecked_nodes == 0
          ? "all shapes fit"
          : fmt::format("no shape error found, but {} of {} could not be checked",
                        with_commas(inspection.unchecked_nodes),
                        counted(inspection.total.nodes, "node"));
  out.paragraph({headline_word(inspection.outcome()), "  ", extent, refusal});
}

void print_unsupported(Terminal& out, const Inspection& inspection) {
  if (inspection.unsupported.empty()) {
    return;
  }
  out.line();
  out.line(styled("Unsupported", Style::Bold));
  for (const UnsupportedNodes& group : inspection.unsupported) {
    out.paragraph(fmt::format("{}: {}", listed(group.nodes, 3), group.reason), kIndent, kIndent);
  }
}

void print_bindings(Terminal& out, const InspectionSummary& summary) {
  const Inspection& inspection = summary.inspection;
  const ModelInfo& info = summary.info;
  const std::string producer =
      info.producer_version.empty() ? info.producer : info.producer + " " + info.producer_version;
  out.line();
  out.paragraph(fmt::format("{}, {}, {}{}; opset {}{}", counted(inspection.total.nodes, "node"),
                            counted(inspection.total.parameters, "parameter"),
                            inspection.unchecked_nodes > 0 ? "at least " : "",
                            counted(inspection.total.macs, "MAC"), summary.opset,
                            info.producer.empty() ? "" : ", from " + producer));
  Table table{.columns = {{}, {}, {}, {}}};
  for (const auto* tensors : {&inspection.inputs, &inspection.outputs}) {
    for (const TensorSummary& tensor : *tensors) {
      table.rows.push_back({styled(tensors == &inspection.inputs ? "input" : "output", Style::Dim),
                            tensor.name, type_text(tensor.dtype), binding_shape_text(tensor)});
    }
  }
  out.table(table, kIndent);
}

void print_operator_totals(Terminal& out, const Inspection& inspection) {
  Table table{.columns = {{"operator"},
                          {"nodes", Align::Right},
                          {"parameters", Align::Right},
                          {"MACs", Align::Right}}};
  std::vector<std::string> others;
  for (const OperatorSummary& sum : inspection.operators) {
    if (table.rows.size() < kMostOperatorsListed) {
      table.rows.push_back(
          {sum.type, with_commas(sum.nodes), count_text(sum.parameters), count_text(sum.macs)});
    } else {
      others.push_back(fmt::format("{} {}", with_commas(sum.nodes), sum.type));
    }
  }
  out.line();
  out.table(table, kIndent);
  if (!others.empty()) {
    out.paragraph("and " + join(others, ", "), kIndent);
  }
}

/// A row for each output of each layer.
void print_layer_costs(Terminal& out, const std::vector<const LayerSummary*>& layers,
                       bool with_tensor_names) {
  Table table{.columns = {{"node"},
                          {"operator"},
                          {"type"},
                          {"shape"},
                          {"parameters", Align::Right},
                          {"MACs", Align::Right},
                          {with_tensor_names ? "tensor" : ""}}};
  for (const LayerSummary* layer : layers) {
    for (const TensorSummary& output : layer->outputs) {
      const bool is_first = &output == layer->outputs.data();
      const std::string shape = output.shape ? to_string(*output.shape) : "?";
      table.rows.push_back(
          {is_first ? layer->name : "", is_first ? layer->type : "", type_text(output.dtype),
           shape + (output.shape && layer->is_believed ? " (declared)" : ""),
           count_text(is_first ? layer->parameters : 0), count_text(is_first ? layer->macs : 0),
           styled(with_tensor_names ? output.name : "", Style::Dim)});
    }
  }
  out.line();
  out.table(table, kIndent);
}

std::string domain_title(std::string_view domain) {
  if (domain.empty()) {
    return fmt::format("The default domain, to opset {}", kLatestOpset);
  }
  return domain == kAnyDomain ? "Plugins, in any domain" : fmt::format("Domain `{}`", domain);
}

void print_costs(Terminal& out, const Inspection& inspection, bool all_layers) {
  if (!inspection.findings.empty() && !all_layers) {
    return;
  }
  std::vector<const LayerSummary*> layers;
  for (const LayerSummary& layer : inspection.layers) {
    layers.push_back(&layer);
  }
  const bool is_large = layers.size() > kMostLayersListed;
  if (is_large) {
    print_operator_totals(out, inspection);
  }
  if (all_layers || !is_large) {
    print_layer_costs(out, layers, true);
    return;
  }
  std::stable_sort(layers.begin(), layers.end(),
                   [](const LayerSummary* a, const LayerSummary* b) { return a->macs > b->macs; });
  layers.resize(kCostliestLayersListed);
  std::erase_if(layers, [](const LayerSummary* layer) { return layer->macs == 0; });
  if (!layers.empty()) {
    print_layer_costs(out, layers, false);
  }
  out.paragraph("Only the costliest layers are shown; <<layers>> lists all, with their tensors.",
                kIndent);
}

Json tensors_json(const std::vector<TensorSummary>& tensors) {
  Json list = Json::array();
  for (const TensorSummary& tensor : tensors) {
    Json declared = tensor.declared ? Json::array() : Json();
    for (const Dim& dim : tensor.declared.value_or(DeclaredShape())) {
      const Json open = dim.symbol.empty() ? Json() : Json(dim.symbol);
      declared.push_back(dim.is_fixed() ? Json(dim.size) : open);
    }
    list.push_back(Json::object(
        {{"name", tensor.name},
         {"dtype", tensor.dtype == DType::Undefined ? Json() : Json(name_of(tensor.dtype))},
         {"shape", tensor.shape},
         {"declared_shape", declared}}));
  }
  return list;
}

}  // namespace

void print_inspection(Terminal& out, const InspectionSummary& summary, bool all_layers) {
  print_shape_verdict(out, summary.inspection);
  print_findings(out, before_next_step(summary.inspection.findings));
  print_unsupported(out, summary.inspection);
  print_bindings(out, summary);
  print_costs(out, summary.inspection, all_layers);
  if (!summary.listing_path.empty()) {
    out.line();
    out.paragraph(fmt::format("Wrote {}: {}.", summary.listing_path, summary.listing));
  }
}

void add_to_json(Json& report, const InspectionSummary& summary) {
  const Inspection& inspection = summary.inspection;
  if (!summary.listing_path.empty()) {
    report["csv"] = summary.listing_path;
  }
  report["opset"] = summary.opset;
  report["producer"] = summary.info.producer;
  report["nodes"] = inspection.total.nodes;
  report["unchecked_nodes"] = inspection.unchecked_nodes;
  report["parameters"] = inspection.total.parameters;
  report["macs"] = inspection.total.macs;
  report["inputs"] = tensors_json(inspection.inputs);
  report["outputs"] = tensors_json(inspection.outputs);
  Json unsupported = Json::array();
  for (const UnsupportedNodes& group : inspection.unsupported) {
    unsupported.push_back(
        Json::object({{"operator", group.type}, {"reason", group.reason}, {"nodes", group.nodes}}));
  }
  report["unsupported"] = std::move(unsupported);
  Json layers = Json::array();
  for (const LayerSummary& layer : inspection.layers) {
    layers.push_back(Json::object({{"node", layer.name},
                                   {"operator", layer.type},
                                   {"outputs", tensors_json(layer.outputs)},
                                   {"parameters", layer.parameters},
                                   {"macs", layer.macs}}));
  }
  report["layers"] = std::move(layers);
}

void print_operators(Terminal& out) {
  std::map<std::string_view, std::map<char, std::vector<std::string>>> by_domain;
  for (const OpDefinition& definition : op_definitions()) {
    if (definition.domain != kInternalDomain) {
      const char initial = lowercase(definition.type).front();
      by_domain[definition.domain][initial].emplace_back(definition.type);
    }
  }

  out.line("# Operators");
  out.line();
  out.line("The operators that plumb can run. `plumb inspect --operators` prints this page from");
  out.line("the registry, and `plumb inspect MODEL` lists those of a model that are not here.");
  for (auto& [domain, by_initial] : by_domain) {
    out.line();
    out.line("## " + domain_title(domain));
    out.line();
    out.line("| | Operators |");
    out.line("|---|---|");
    for (auto& [initial, types] : by_initial) {
      std::sort(types.begin(), types.end());
      out.line(fmt::format("| {} | {} |", types.front().front(), join(types, ", ")));
    }
  }
}

}  // namespace plumb
