#include "engine/winograd_policy.h"

#include <algorithm>
#include <cstdlib>
#include <string_view>

#include "support/error.h"

namespace plumb {
namespace {

bool is_switched_on() {
  const char* found = std::getenv("PLUMB_WINOGRAD");
  const std::string_view setting = found == nullptr ? "" : found;
  if (!setting.empty() && setting != "0" && setting != "1") {
    fail(ErrorKind::Usage, "PLUMB_WINOGRAD is '{}'; set it to 0 or 1, or unset it", setting);
  }
  return setting != "0";
}

bool rounds(const Graph& graph, const Node& node) {
  const auto is_narrow = [&](ValueId id) { return is_narrow_float(graph.value(id).dtype); };
  return node.op->is("QuantizeLinear") || node.op->is("DynamicQuantizeLinear") ||
         is_narrow_float(node.op->spec().accumulator) ||
         std::any_of(node.outputs.begin(), node.outputs.end(), is_narrow);
}

}  // namespace

bool allows_winograd(const Graph& graph) {
  bool is_allowed = is_switched_on();
  for_each_node(graph, [&](const Graph& owner, const Node& node) {
    is_allowed = is_allowed && !rounds(owner, node);
  });
  return is_allowed;
}

}  // namespace plumb
