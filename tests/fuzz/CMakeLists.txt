add_library(fuzz_targets STATIC data_targets.cc model_targets.cc targets.cc wire.cc)
target_include_directories(fuzz_targets PUBLIC ..)
target_link_libraries(fuzz_targets PUBLIC plumb_targets)

add_executable(fuzz_replay replay.cc)
target_link_libraries(fuzz_replay PRIVATE fuzz_targets)

# It links only with PLUMB_SANITIZE. Elsewhere the target tells tools/lint how to read it.
add_executable(fuzzer EXCLUDE_FROM_ALL fuzzer.cc)
target_link_libraries(fuzzer PRIVATE fuzz_targets)
if(PLUMB_SANITIZE)
  # The mutator is not under test, and must not pass for coverage.
  set_source_files_properties(fuzzer.cc wire.cc PROPERTIES COMPILE_OPTIONS "-O2;-fno-sanitize=all")
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
endif()
