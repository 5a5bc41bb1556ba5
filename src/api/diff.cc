#include <plumb/v1/diff.h>

#include <cmath>

#include "api/boundary.h"
#include "api/public_report.h"
#include "api/workflow.h"
#include "buffers/diff_dumps.h"
#include "report/diff_report.h"

namespace plumb {
namespace {

DiffOptions inner_options(const v1::DiffOptions& options) {
  require_pass_mark(options.min_sqnr_db, "min_sqnr_db");
  return {.pass_mark_db = options.min_sqnr_db};
}

v1::Report report_of(const DiffResult& result) {
  double worst_db = HUGE_VAL;
  for (const TensorDiff& tensor : result.tensors) {
    worst_db = std::min(worst_db, tensor.sqnr_db.value_or(-HUGE_VAL));
  }
  const api::Transcript transcript;
  Terminal out = transcript.terminal();
  print_diff(out, result, /*all_tensors=*/false);
  Json json = start_report("diff");
  add_to_json(json, result);
  return api::public_report(
      {outcome_of(!result.passes(), {}), worst_db, result.findings, result.notes}, transcript,
      std::move(json));
}

Dump dump_of(const Tensor& tensor, Typing typing) {
  const DumpedTensor dumped{.name = "tensor", .tensor = tensor, .typing = typing};
  return {.samples = {{"", [dumped] { return DumpedTensors{dumped}; }}}};
}

v1::Report diff_in_memory(const v1::Tensor& expected, const Tensor& actual, Typing typing,
                          const v1::DiffOptions& options) {
  return report_of(diff_dumps(dump_of(api::borrowed(expected), Typing::Typed),
                              dump_of(actual, typing), inner_options(options)));
}

}  // namespace

v1::Report v1::diff(const Tensor& expected, const Tensor& actual, const DiffOptions& options) {
  return api::in_public(
      [&] { return diff_in_memory(expected, api::borrowed(actual), Typing::Typed, options); });
}

v1::Report v1::diff_bytes(const Tensor& expected, const void* actual, size_t byte_size,
                          const DiffOptions& options) {
  return api::in_public([&] {
    if (actual == nullptr && byte_size > 0) {
      fail(plumb::ErrorKind::Usage, "the actual bytes are at a null pointer");
    }
    const plumb::Tensor bytes =
        plumb::Tensor::borrow(DType::UInt8, {static_cast<int64_t>(byte_size)}, actual);
    // A copy, since the caller's memory need not be aligned for any type.
    return diff_in_memory(expected, bytes.clone(), Typing::Bare, options);
  });
}

v1::Report v1::diff_files(const std::string& expected, const std::string& actual,
                          const DiffOptions& options) {
  return api::in_public(
      [&] { return report_of(plumb::diff_files(expected, actual, inner_options(options))); });
}

}  // namespace plumb
