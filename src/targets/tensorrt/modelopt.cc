#include "targets/tensorrt/modelopt.h"

#include "support/text.h"
#include "targets/python_text.h"

namespace plumb {

/// It gives each entry to `re.match`, so a bare "conv1" would exclude "conv10" too.
std::vector<Exclusion> modelopt_exclusions(const std::vector<std::string>& nodes) {
  std::vector<std::string> patterns;
  std::string flag = "--nodes_to_exclude";
  for (const std::string& node : nodes) {
    flag += " " + shell_word(patterns.emplace_back(python_pattern(node)));
  }
  return {{"ModelOpt", "nodes_to_exclude=" + python_list(patterns)}, {"ModelOpt's command", flag}};
}

}  // namespace plumb
