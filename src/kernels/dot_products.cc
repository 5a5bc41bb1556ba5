#include "kernels/dot_products.h"

#include <cstdlib>
#include <string_view>

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace plumb {
namespace {

DotProducts ask_processor() {
  DotProducts found;
  const char* setting = std::getenv("PLUMB_DOT_PRODUCTS");
  if (setting != nullptr && std::string_view(setting) == "0") {
    return found;
  }
#if defined(__x86_64__)
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
  found.avx512_vnni = __builtin_cpu_supports("avx512vnni");
  found.avx_vnni = __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) && (eax & bit_AVXVNNI) != 0;
#elif defined(__aarch64__) && defined(__linux__)
  found.arm_sdot = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#endif
  return found;
}

}  // namespace

const DotProducts& dot_products() {
  static const DotProducts found = ask_processor();
  return found;
}

}  // namespace plumb
