#include "cli/precision_options.h"

#include "api/workflow.h"
#include "cli/integer_options.h"
#include "cli/limit_options.h"
#include "cli/options.h"
#include "formats/load_model.h"
#include "graph/rewrite.h"
#include "support/error.h"
#include "support/text.h"

namespace plumb::cli {
namespace {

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
            .help = "What the model computes in. Its inputs and outputs keep their types. Default: "
                    "as it is typed.",
            .choices = {"fp32", "fp16", "bf16", "int8", "int12", "int16"}},
           {.name = "--layer-precision",
            .value = "GLOB=P",
            .help = "The precision of the nodes whose names match; * is any text. Later ones win.",
            .repeatable = true},
           {.name = "--accumulate",
            .help = "The type in which float16 nodes keep running sums. Default: fp32.",
            .choices = {"fp32", "fp16"}}}};
}

PrecisionRequest chosen_precision(const Arguments& arguments) {
  if (integer_bits_named(arguments.text("--precision"))) {
    return {};
  }
  PrecisionRequest request{
      .type = type_named(arguments.text("--precision")),
      .accumulator = type_named(arguments.text("--accumulate")).value_or(DType::Float32)};
  for (const std::string& rule : arguments.all("--layer-precision")) {
    request.layers.push_back(parse_rule(rule));
  }
  return request;
}

Graph with_chosen_precision(Graph graph, const Arguments& arguments) {
  return with_precision(std::move(graph), chosen_precision(arguments));
}

Option reference_option() {
  return {.name = "--reference",
          .value = "FLOAT_MODEL",
          .help = "The float32 original of a model that is already narrow or quantized."};
}

OptionGroup verdict_options() {
  return {"Verdict",
          {{.name = "--min-sqnr",
            .value = "DB",
            .help = "The pass mark, as signal to error on the worst sample. Default: 30 for fp16, "
                    "int12 and int16, 15 for bf16 and int8, 60 for fp32. For integers, the median "
                    "sample counts, and none may be under half the mark."},
           reference_option()}};
}

CheckOptions chosen_check(const Arguments& arguments) {
  CheckOptions options{.precision = chosen_precision(arguments),
                       .min_sqnr_db = arguments.number("--min-sqnr")};
  require_pass_mark(options.min_sqnr_db, "--min-sqnr");
  return options;
}

std::optional<Graph> chosen_reference(Model& model, const Arguments& arguments) {
  if (!arguments.has("--reference")) {
    return std::nullopt;
  }
  const std::string path = arguments.text("--reference");
  const std::vector<std::string> outputs = arguments.all("--output");
  return within("--reference", [&] {
    Model reference = load_model(path, {.outputs = outputs,
                                        .plugins = chosen_plugins(arguments),
                                        .limits = chosen_limits(arguments)});
    arguments.files().will_read(reference.files);
    if (model.is_built) {
      record_source(reference);
      note_other_source(model, reference, path);
    }
    if (!outputs.empty()) {
      reference.graph = extract_outputs(reference.graph, outputs);
    }
    simplify_once(reference);
    return std::move(reference.graph);
  });
}

std::string repeat_options(const OptionGroup& group, const Arguments& arguments) {
  std::string words;
  for (const Option& option : group.options) {
    for (const std::string& value : arguments.all(option.name)) {
      if (option.is_flag()) {
        words += " " + option.name;
      } else if (!option.is_positional() && !arguments.is_implied(option.name)) {
        words += fmt::format(" {} {}", option.name, shell_word(value));
      }
    }
  }
  return words;
}

std::string repeat_job(std::string_view command, const Arguments& arguments) {
  std::string line = fmt::format("plumb {} {}", command, shell_word(arguments.text("MODEL")));
  for (const OptionGroup& group : {precision_options(), quantizer_options(), data_options(),
                                   verdict_options(), model_options(), limit_options()}) {
    line += repeat_options(group, arguments);
  }
  if (arguments.has("--for")) {
    line += " --for " + arguments.text("--for");
  }
  if (!arguments.has("--input")) {
    for (const std::string& value : arguments.all("--calibrate")) {
      line += " --input " + shell_word(value);
    }
  }
  return line;
}

void suggest_fix(CheckResult& result, const Arguments& arguments, const std::string& path) {
  const std::string line = repeat_job("fix", arguments);
  for (Finding& finding : result.findings) {
    if (!finding.nodes.empty()) {
      finding.command = fmt::format("{} -o {}", line, shell_word(path));
    }
  }
}

}  // namespace plumb::cli
