// fuzz_replay TARGET FILE...: runs inputs through a target, in a build without libFuzzer too.

#include <fmt/core.h>

#include "fuzz/targets.h"
#include "support/files.h"

int main(int argc, char** argv) {
  const plumb::fuzz::Target target(argc > 1 ? argv[1] : "");
  for (int i = 2; i < argc; ++i) {
    fmt::print("{} ", argv[i]);
    std::fflush(stdout);  // so that a crash shows whose it is
    fmt::print("{}\n", target.run(plumb::MappedFile(argv[i]).text()) ? "read" : "refused");
  }
}
