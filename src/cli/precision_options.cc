#include "cli/precision_options.h"

#include <cmath>

#include "formats/load_model.h"
#include "graph/rewrite.h"
#include "passes/simplify.h"
#include "support/error.h"
#include "support/text.h"

namespace plumb::cli {
namespace {

/// Beyond what float32 can tell from exact.
constexpr double kHighestMarkDb = 180;

std::optional<DType> type_named(std::string_view name) {
  for (const DType type : {DType::Float32, DType::Float16, DType::BFloat16}) {
    if (lowercase(name) == flag_name_of(type)) {
      return type;
    }
  }
  return std::nullopt;
}

LayerRule parse_rule(const std::string& text) {
  const size_t equals = text.rfind('=');
  const std::optional<DType> type =
      equals == std::string::npos ? std::nullopt : type_named(text.substr(equals + 1));
  if (!type || equals == 0) {
    fail(ErrorKind::Usage,
         "--layer-precision needs GLOB=fp32, GLOB=fp16 or GLOB=bf16, such as '/norm/*=fp32'; found "
         "'{}'",
         text);
  }
  return {text.substr(0, equals), *type};
}

}  // namespace

OptionGroup precision_options() {
  return {"Precision",
          {{.name = "--precision",
            .help = "Default: as the model is typed. Inputs and outputs keep their types.",
            .choices = {"fp32", "fp16", "bf16"}},
           {.name = "--layer-precision",
            .value = "GLOB=P",
            .help = "The precision of the nodes whose names match; * is any text. Later ones win.",
            .repeatable = true},
           {.name = "--accumulate",
            .help = "The type in which float16 nodes keep running sums. Default: fp32.",
            .choices = {"fp32", "fp16"}}}};
}

PrecisionRequest chosen_precision(const Arguments& arguments) {
  PrecisionRequest request{
      .type = type_named(arguments.text("--precision")),
      .accumulator = type_named(arguments.text("--accumulate")).value_or(DType::Float32)};
  for (const std::string& rule : arguments.all("--layer-precision")) {
    request.layers.push_back(parse_rule(rule));
  }
  return request;
}

Graph with_chosen_precision(Graph graph, const Arguments& arguments) {
  const PrecisionRequest request = chosen_precision(arguments);
  if (request.changes_nothing()) {
    return graph;
  }
  return lower(graph, make_plan(graph, request));
}

OptionGroup verdict_options() {
  return {"Verdict",
          {{.name = "--min-sqnr",
            .value = "DB",
            .help = "The pass mark, as signal to error on the worst sample. Default: 30 for fp16, "
                    "15 for bf16, 60 for fp32."},
           {.name = "--reference",
            .value = "FLOAT_MODEL",
            .help = "The float32 original of a model that is already narrow."}}};
}

CheckOptions chosen_check(const Arguments& arguments) {
  CheckOptions options{.precision = chosen_precision(arguments),
                       .min_sqnr_db = arguments.number("--min-sqnr")};
  if (options.min_sqnr_db && std::abs(*options.min_sqnr_db) > kHighestMarkDb) {
    fail(ErrorKind::Usage, "--min-sqnr must lie between -{0} and {0} dB; found {1}", kHighestMarkDb,
         arguments.text("--min-sqnr"));
  }
  if (arguments.has("--reference")) {
    options.reference = within("--reference", [&] {
      const Graph graph = load_model(arguments.text("--reference")).graph;
      return simplify(arguments.has("--output") ? extract_outputs(graph, arguments.all("--output"))
                                                : graph);
    });
  }
  return options;
}

}  // namespace plumb::cli
