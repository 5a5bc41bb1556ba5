# With PLUMB_SANITIZE, one Clang build serves both `make test-sanitized` and `make fuzz`.

if(PLUMB_SANITIZE)
  if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
    message(FATAL_ERROR "PLUMB_SANITIZE needs Clang, for libFuzzer: set CXX=clang++")
  endif()
  set(CMAKE_CXX_FLAGS_RELEASE "-O1 -gline-tables-only -DNDEBUG")
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_compile_options(-fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)

  # Tracing comparisons helps the fuzzer through a reader, but makes arithmetic crawl.
  string(JOIN $<SEMICOLON> readers plumb_formats plumb_data plumb_candidates plumb_compare
         plumb_targets)
  set(is_reader $<IN_LIST:$<TARGET_PROPERTY:NAME>,${readers}>)
  add_compile_options($<$<NOT:${is_reader}>:-fno-sanitize-coverage=trace-cmp>)

  # With these, one unrolled kernel takes minutes to compile. ASan still checks every access.
  set(slow_checks fuzzer-no-link,null,alignment,object-size,pointer-overflow,vptr)
  set(is_kernel $<STREQUAL:$<TARGET_PROPERTY:NAME>,plumb_kernels>)
  add_compile_options(
    $<${is_kernel}:-fno-sanitize=${slow_checks}>
    $<${is_kernel}:-fno-sanitize-address-use-after-scope>)
endif()
