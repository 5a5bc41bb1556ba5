#include "targets/tensorrt/polygraphy.h"

#include <nlohmann/json.hpp>

#include "data/npy.h"
#include "formats/base64.h"
#include "support/error.h"
#include "support/files.h"

namespace plumb {
namespace {

using Document = nlohmann::ordered_json;

constexpr int kDeepest = 16;

Document array_entry(const Tensor& tensor) {
  const NpyParts parts = npy_parts(tensor);
  std::string file = parts.preamble;
  file.append(reinterpret_cast<const char*>(parts.elements.data()), parts.elements.byte_size());
  const std::string text = to_base64({reinterpret_cast<const uint8_t*>(file.data()), file.size()});
  // LazyNumpyArray is the class's older name, which every release of Polygraphy loads.
  return {{"values", {{"array", text}, {"polygraphy_class", "ndarray"}}},
          {"polygraphy_class", "LazyNumpyArray"}};
}

Tensor read_array(const Document& entry) {
  const Document& array = entry.contains("values") ? entry.at("values") : entry;
  if (array.contains("tensor")) {
    fail(ErrorKind::Unsupported,
         "it is a pickled PyTorch tensor; give Polygraphy NumPy arrays, and save it again");
  }
  const std::optional<std::string> file =
      from_base64(array.at("array").get_ref<const std::string&>());
  if (!file) {
    fail(ErrorKind::Malformed, "its array is not in base64");
  }
  return read_npy(std::as_bytes(std::span(*file)));
}

NamedTensors read_arrays(const Document& arrays) {
  NamedTensors tensors;
  for (const auto& member : arrays.get_ref<const Document::object_t&>()) {
    const std::string place = fmt::format("tensor '{}'", member.first);
    tensors.push_back({member.first, within(place, [&] { return read_array(member.second); })});
  }
  return tensors;
}

std::vector<PolygraphyRun> read_runs(const Document& document) {
  std::vector<PolygraphyRun> runs;
  if (document.is_array()) {
    runs.emplace_back();
    for (const Document& feed : document) {
      runs.back().iterations.push_back(read_arrays(feed));
    }
    return runs;
  }
  for (const Document& pair : document.at("lst")) {
    runs.push_back({.runner = pair.at(0).get<std::string>()});
    for (const Document& result : pair.at(1)) {
      runs.back().iterations.push_back(read_arrays(result.at("outputs")));
    }
  }
  return runs;
}

std::vector<PolygraphyRun> parse(std::string_view text) {
  if (text.find("\"__polygraphy_encoded_") != std::string_view::npos) {
    fail(ErrorKind::Unsupported, "it is from a Polygraphy before 0.30; save it with a later one");
  }
  const auto limit_depth = [](int depth, Document::parse_event_t /*event*/, Document& /*value*/) {
    if (depth > kDeepest) {
      fail(ErrorKind::Limit, "it nests more than {} deep, which Polygraphy does not", kDeepest);
    }
    return true;
  };
  try {
    return read_runs(Document::parse(text, limit_depth));
  } catch (const Document::parse_error& error) {
    fail(ErrorKind::Malformed, "it stops being JSON at byte {}; was it cut short?", error.byte);
  } catch (const Document::exception& /*error*/) {
    fail(ErrorKind::Malformed,
         "it is not what Polygraphy's --save-inputs or --save-outputs writes");
  }
}

}  // namespace

bool is_polygraphy_json(std::string_view text) {
  return text.find("\"polygraphy_") != std::string_view::npos;
}

std::vector<PolygraphyRun> read_polygraphy(const std::string& path) {
  const MappedFile file(path);
  std::vector<PolygraphyRun> runs = within(path, [&] { return parse(file.text()); });
  std::erase_if(runs, [](const PolygraphyRun& run) { return run.iterations.empty(); });
  if (runs.empty()) {
    fail(ErrorKind::Malformed, "{} holds no iterations", path);
  }
  return runs;
}

std::string polygraphy_outputs(const std::string& runner, const NamedTensors& tensors) {
  Document result = {{"outputs", Document::object()},
                     {"runtime", nullptr},
                     {"runner_name", runner},
                     {"polygraphy_class", "IterationResult"}};
  for (const NamedTensor& each : tensors) {
    result["outputs"][each.name] = array_entry(each.tensor);
  }
  const Document run = Document::array({runner, Document::array({std::move(result)})});
  const Document document = {{"lst", Document::array({run})}, {"polygraphy_class", "RunResults"}};
  return document.dump(1, ' ', false, Document::error_handler_t::replace);
}

}  // namespace plumb
