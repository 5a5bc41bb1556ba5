#include "cli/tidl_options.h"

#include <filesystem>

#include "api/quantizing.h"
#include "cli/output_files.h"
#include "data/paths.h"
#include "formats/text_file.h"
#include "formats/tidl/load_network.h"
#include "quantize/tidl/wide_layers.h"
#include "report/layer_csv.h"
#include "support/error.h"
#include "support/files.h"
#include "support/text.h"

namespace plumb::cli {
namespace {

bool has_option(const Command& command, std::string_view name) {
  return std::any_of(command.groups.begin(), command.groups.end(), [&](const OptionGroup& group) {
    return std::any_of(group.options.begin(), group.options.end(),
                       [&](const Option& option) { return option.name == name; });
  });
}

/// Paths that are relative to a config would lead nowhere from a copy in another folder.
std::vector<std::string> lines_for_moving(const tidl::Config& config, const std::string& path) {
  const auto folder = [](const std::string& file) {
    return std::filesystem::weakly_canonical(std::filesystem::absolute(file)).parent_path();
  };
  std::vector<std::string> lines;
  for (const auto& [key, file] : tidl::named_files(config)) {
    if (folder(path) != folder(config.path()) && !config.text(key).starts_with('/')) {
      lines.push_back(fmt::format("{} = \"{}\"", key,
                                  std::filesystem::absolute(file).lexically_normal().string()));
    }
  }
  return lines;
}

Scheme scheme_for_table(const Arguments& arguments) {
  SchemeRequest request{.profile = Profile::Tidl};
  if (const auto bits = arguments.integer("--weight-bits", kFewestBits, kMostBits)) {
    request.bits = static_cast<int>(*bits);
  }
  const std::optional<ConfiguredJob> job = configured_job(arguments.text("MODEL"));
  return scheme_for(request, job && job->precision_bits ? job : std::nullopt);
}

}  // namespace

Arguments with_config_defaults(const Command& command, Arguments arguments) {
  const std::string path = arguments.text("MODEL");
  const std::optional<ConfiguredJob> job =
      has_option(command, "--precision") ? configured_job(path) : std::nullopt;
  if (job && job->precision_bits) {
    arguments.imply("--precision", fmt::format("int{}", *job->precision_bits));
  }
  if (job && job->has_frames) {
    arguments.imply("--calibrate", path);
    // To convert, data is only something to check a replacement on.
    if (command.name != "convert") {
      arguments.imply("--input", path);
    }
  }
  return arguments;
}

bool writes_config(const Arguments& arguments) {
  const std::string extension = extension_of(arguments.text("-o"));
  if ((extension != ".txt" && extension != ".cfg") ||
      !tidl::is_config(MappedFile(arguments.text("MODEL")).text())) {
    return false;
  }
  if (!arguments.text("--precision").starts_with("int") ||
      arguments.text("--for", "tidl") != "tidl") {
    fail(ErrorKind::Usage,
         "a config can be written only for TIDL, at an integer precision; end -o with .onnx");
  }
  require_room_for(arguments.text("-o"));
  return true;
}

void write_config(const IntegerPlan& plan, const Invocation& invocation) {
  const std::string source = invocation.arguments.text("MODEL");
  const std::string path = invocation.arguments.text("-o");
  const std::string text = decode_text(MappedFile(source).text());
  std::vector<std::string> lines = {"", "# Added by plumb fix. TIDL takes a key's last value."};
  for (const auto& more : {tidl::config_lines(plan), lines_for_moving({source, text}, path)}) {
    lines.insert(lines.end(), more.begin(), more.end());
  }
  const std::string end = text.find("\r\n") == std::string::npos ? "\n" : "\r\n";
  write_file(path, fmt::format("{0}{1}{2}{1}", trimmed(text), end, join(lines, end)));
  invocation.report["file"] = path;
}

std::vector<Option> table_options() {
  return {
      {.name = "--csv",
       .value = "FILE",
       .help = "Write the layers as TIDL would list them, with their MACs and weight errors."},
      {.name = "--weight-bits",
       .value = "N",
       .help =
           "The bits of the weights in that table, from 4 to 16. Default: a TIDL config's, or 8."}};
}

void require_sound_table(const Arguments& arguments) {
  if (!arguments.has("--csv")) {
    if (arguments.has("--weight-bits")) {
      fail(ErrorKind::Usage, "--weight-bits has no effect without --csv FILE");
    }
    return;
  }
  const std::string path = arguments.text("--csv");
  require_room_for(path);
  // Someone who takes --csv for a flag must not lose the file that follows it.
  if (is_file(path) && extension_of(path) != ".csv") {
    fail(ErrorKind::Usage, "--csv would overwrite {}; name a file that ends in .csv", path);
  }
}

void write_chosen_table(const Model& model, const Inspection& inspection,
                        const Invocation& invocation) {
  const Arguments& arguments = invocation.arguments;
  if (!arguments.has("--csv")) {
    return;
  }
  const std::string path = arguments.text("--csv");
  std::vector<Operand> inputs;
  for (const TensorSummary& input : inspection.inputs) {
    inputs.push_back(input.shape ? Operand{input.dtype, *input.shape} : Operand());
  }
  const std::vector<tidl::TableRow> rows =
      tidl::layer_table(model.graph, std::move(inputs), scheme_for_table(arguments));
  write_file(path, to_csv(rows));
  double macs = 0;
  for (const tidl::TableRow& row : rows) {
    macs += static_cast<double>(row.macs);
  }
  invocation.out.line();
  invocation.out.paragraph(fmt::format("Wrote {}: {}, with {:.4f} GMACs as TIDL counts them.", path,
                                       counted(std::ssize(rows), "row"), macs / 1e9));
  invocation.report["csv"] = path;
}

}  // namespace plumb::cli
