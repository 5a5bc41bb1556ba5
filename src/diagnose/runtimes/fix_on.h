#pragma once

#include "diagnose/runtimes/check_on.h"

namespace plumb {

/// One repair that was kept.
struct RuntimeChange {
  std::string cause;
  std::string node;
  std::string method;
  std::string description;
  std::vector<std::string> nodes;
  std::string reason;  ///< A sentence on what the runtime did, if that is known.
};

struct RuntimeFix {
  RuntimeCheck before;
  RuntimeCheck after;  ///< With all changes. If it fails, its findings stand in the way.
  ExportedModel model;
  std::vector<RuntimeChange> changes;
  std::vector<std::string> refused;  ///< The methods that did not cure the last fault.
  size_t builds = 0;
};

/// Rewrites the nodes that a runtime gets wrong, until it gets the whole model right on every
/// sample. A rewrite is kept only if plumb finds it equivalent on them too.
RuntimeFix fix_on(const Rehearsed& subject, RuntimeSession& session, Comparator& comparator);

}  // namespace plumb
