#include <array>

#include "api/workflow.h"
#include "buffers/diff_dumps.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "cli/page_details.h"
#include "cli/traces.h"
#include "data/input_spec.h"
#include "report/diff_report.h"
#include "support/error.h"

namespace plumb::cli {
namespace {

constexpr std::array<DType, 11> kRawTypes = {
    DType::Float32, DType::Float16, DType::BFloat16, DType::Float64, DType::UInt8, DType::Int8,
    DType::UInt16,  DType::Int16,   DType::UInt32,   DType::Int32,   DType::Int64};

DiffOptions chosen_diff(const Arguments& arguments) {
  DiffOptions options{.dumps = chosen_dumps(arguments)};
  require_pass_mark(arguments.number("--min-sqnr"), "--min-sqnr");
  options.pass_mark_db = arguments.number("--min-sqnr").value_or(kDiffPassMarkDb);
  if (arguments.has("--shape")) {
    options.shape =
        within("--shape", [&] { return parse_shape_request(arguments.text("--shape")).second; });
  }
  for (const DType type : kRawTypes) {
    if (name_of(type) == arguments.text("--dtype")) {
      options.dtype = type;
    }
  }
  return options;
}

ExitStatus run_diff(const Invocation& invocation) {
  const Arguments& arguments = invocation.arguments;
  const DiffResult result =
      diff_files(arguments.text("EXPECTED"), arguments.text("ACTUAL"), chosen_diff(arguments));
  print_diff(invocation.out, result, arguments.has("--layers"));
  add_to_json(invocation.report, result);
  draw_diff(invocation, result);
  report_notes_apart(invocation, {result.notes});
  return result.passes() ? ExitStatus::Done : ExitStatus::Wrong;
}

}  // namespace

Command diff_command() {
  Option dtype = {.name = "--dtype", .help = "The type of a raw EXPECTED. Default: by its size."};
  for (const DType type : kRawTypes) {
    dtype.choices.emplace_back(name_of(type));
  }
  const OptionGroup tensors = {
      "Tensors",
      {{.name = "EXPECTED",
        .help = "What is right: an .npy, raw file, picture, .npz, or a dump as `check --traces` "
                "reads it.",
        .required = true},
       {.name = "ACTUAL",
        .help = "What your program has, in any of those forms. A raw file needs no description.",
        .required = true},
       {.name = "--shape", .value = "1x3x224x224", .help = "The shape of a raw EXPECTED."},
       dtype,
       {.name = "--min-sqnr",
        .value = "DB",
        .help =
            "The pass mark for floats, as signal to error. Default: 60. Integers must be equal."},
       {.name = "--layers",
        .help = "List every tensor of two dumps, and not only those that differ."}}};
  return {
      .name = "diff",
      .summary = "Say how a buffer or a dump differs from what it should be",
      .description =
          "Compares two tensors, and works out what became of the second: another element type, "
          "layout, channel order, scale or padding, in any combination. Failing that, it says "
          "where the differences lie. Two dumps are compared tensor by tensor. The exit status "
          "is 0 if they agree and 1 if not.",
      .groups = {tensors, dump_options()},
      .examples = {{"The input that works in Python, against the bytes that your program feeds",
                    "plumb diff input.npy input.bin"},
                   {"Two raw files",
                    "plumb diff good.bin bad.bin --shape 1x3x224x224 --dtype float32"},
                   {"Two dumps of every layer", "plumb diff traces_v1/ traces_v2/ --min-sqnr 30"}},
      .run = run_diff,
      .has_page = true};
}

}  // namespace plumb::cli
