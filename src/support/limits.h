#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace plumb {

/// What this process can have: the least of the machine's memory, its container's and its ulimit.
int64_t machine_memory();

/// Resource limits on a model and its data. Importers are given them, and store them in the graph.
/// An engine file does not store them. Each error names the flag that raises the limit.
struct Limits {
  /// Subgraphs are walked recursively, so the stack's size bounds `nesting`.
  static constexpr int64_t kDeepestNesting = 256;

  int64_t tensor_bytes = int64_t{4} << 30;
  int64_t memory_bytes = machine_memory();
  int64_t nesting = 64;
  int64_t iterations = 1'000'000;

  /// Each is called before the work that it guards. `what` is the subject of the message.
  void require_tensor(int64_t bytes, std::string_view what) const;
  void require_memory(int64_t bytes, std::string_view what) const;
  void require_nesting(int64_t depth, std::string_view what) const;
  void require_iterations(int64_t count) const;
};

/// "512 bytes", "1.5 GiB".
std::string readable_size(int64_t bytes);

}  // namespace plumb
