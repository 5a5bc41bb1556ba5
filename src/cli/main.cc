#include <cstdlib>

#include <vector>
#include "cli/program.h"
#include "support/memory.h"

// --max-memory covers the whole process, so large strings and vectors are checked against it as
// tensors are. Only the executable can do this: the library must not replace its host's allocator.
void* operator new(size_t bytes) {
  constexpr size_t kLeastAskingBytes = size_t{256} << 10U;
  void* memory = bytes < kLeastAskingBytes ? std::malloc(bytes == 0 ? 1 : bytes)
                                           : plumb::allocate_uncharged(bytes);
  if (memory == nullptr) {
    throw std::bad_alloc();
  }
  return memory;
}

void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  return std::malloc(bytes == 0 ? 1 : bytes);
}

void operator delete(void* memory) noexcept {
  std::free(memory);
}

void operator delete(void* memory, size_t /*bytes*/) noexcept {
  std::free(memory);
}

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv + 1, argv + argc);
  return static_cast<int>(plumb::cli::run_program(words));
}
