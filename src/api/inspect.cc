#include <plumb/v1/inspect.h>

#include "api/requests.h"
#include "api/results.h"

namespace plumb {
namespace {

std::vector<v1::TensorInfo> infos_of(const std::vector<TensorSummary>& tensors) {
  std::vector<v1::TensorInfo> infos;
  for (const TensorSummary& tensor : tensors) {
    v1::TensorInfo& info = infos.emplace_back(v1::TensorInfo{tensor.name, {}, tensor.shape});
    if (tensor.dtype != DType::Undefined) {
      info.type = static_cast<v1::ElementType>(tensor.dtype);
    }
  }
  return infos;
}

}  // namespace

v1::Inspection v1::inspect(const Source& model, const Data& data, const BuildOptions& options,
                           const InspectOptions& listing) {
  return api::in_public([&] {
    jobs::Request request = api::request_of(model, data, options, {.layers = listing.layers});
    if (!request.precision.changes_nothing()) {
      fail(plumb::ErrorKind::Usage,
           "a model is inspected as it is typed; give <<precision>> to <<plumb check>>");
    }
    request.output.listing = listing.csv;
    const plumb::Report report = jobs::inspect(request);
    const plumb::Inspection& found = report.inspection.value().inspection;
    Inspection result{Report(api::result_of(report, request)), infos_of(found.inputs),
                      infos_of(found.outputs)};
    for (const LayerSummary& layer : found.layers) {
      result.layers.push_back(
          {layer.name, layer.type, infos_of(layer.outputs), layer.parameters, layer.macs});
    }
    return result;
  });
}

}  // namespace plumb
