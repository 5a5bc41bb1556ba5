#include <plumb/v1/diff.h>

#include "api/requests.h"
#include "api/results.h"

namespace plumb {
namespace {

v1::Report compare_buffers(jobs::DiffRequest buffers, const v1::DiffOptions& options) {
  buffers.dtype = options.dtype ? api::inner_type(*options.dtype) : DType::Undefined;
  jobs::Request request{.limits = api::limits_of(options.limits),
                        .min_sqnr_db = options.min_sqnr_db,
                        .layers = options.layers,
                        .dumps = {options.dumps.layer_info, options.dumps.runner},
                        .diff = std::move(buffers)};
  if (options.shape) {
    api::add_shape(request, "", *options.shape);
  }
  api::add_page(request, options.html);
  return api::result_of(jobs::diff(request), request, options.html.path);
}

Dump dump_of(const Tensor& tensor, Typing typing) {
  const DumpedTensor dumped{.name = "tensor", .tensor = tensor, .typing = typing};
  return {.samples = {{"", [dumped] { return DumpedTensors{dumped}; }}}};
}

v1::Report diff_in_memory(const v1::Tensor& expected, const Tensor& actual, Typing typing,
                          const v1::DiffOptions& options) {
  return compare_buffers({.in_memory = std::pair(dump_of(api::borrowed(expected), Typing::Typed),
                                                 dump_of(actual, typing))},
                         options);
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
  return api::in_public([&] { return compare_buffers({expected, actual}, options); });
}

}  // namespace plumb
