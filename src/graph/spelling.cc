#include "graph/spelling.h"

#include <fmt/format.h>

namespace plumb {
namespace {

struct Spelling {
  template <typename T>
  std::string operator()(const T& value) const {
    return fmt::format("{}", value);
  }
  template <typename T>
  std::string operator()(const std::vector<T>& values) const {
    return fmt::format("[{}]", fmt::join(values, ", "));
  }
  std::string operator()(const Tensor& tensor) const {
    constexpr int64_t kMostSpelled = 8;
    if (tensor.size() > kMostSpelled) {
      return fmt::format("{} {}", name_of(tensor.dtype()), to_string(tensor.shape()));
    }
    const std::string values = is_float(tensor.dtype())
                                   ? fmt::format("{:.6g}", fmt::join(tensor.to_doubles(), ", "))
                                   : fmt::format("{}", fmt::join(tensor.to_int64s(), ", "));
    return tensor.size() == 1 ? values : "[" + values + "]";
  }
  std::string operator()(const GraphPtr& /*value*/) const { return "..."; }
};

}  // namespace

std::string spell(const AttributeValue& value) {
  return std::visit(Spelling(), value);
}

}  // namespace plumb
