# One program per layer, from tests/LAYER. What several layers' tests share is in tests/helpers.

find_package(GTest REQUIRED)
find_library(RAPIDCHECK_LIBRARY rapidcheck REQUIRED)

# Tests spend their time in the product, so optimizing them would only slow the build.
add_compile_options(-O0)

file(GLOB helper_sources CONFIGURE_DEPENDS helpers/*.cc)
add_library(test_helpers STATIC ${helper_sources})
target_include_directories(test_helpers PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(test_helpers PUBLIC plumb_ops GTest::gtest GTest::gmock)

foreach(layer IN LISTS PLUMB_LAYERS)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${layer}/*.cc)
  if(sources)
    add_executable(${layer}_test ${sources})
    target_link_libraries(${layer}_test PRIVATE plumb_${layer} test_helpers GTest::gtest_main
                                                ${RAPIDCHECK_LIBRARY} PkgConfig::Highway)
    add_test(NAME ${layer} COMMAND ${layer}_test --gtest_brief=1 --gtest_filter=-Vulkan*)
    set_tests_properties(${layer} PROPERTIES ENVIRONMENT "RC_PARAMS=seed=1")
  endif()
endforeach()

# A processor with dot products would never choose the integer kernels for those without.
add_test(NAME engine-without-dot-products COMMAND engine_test --gtest_brief=1 --gtest_filter=Integer*)
set_tests_properties(engine-without-dot-products PROPERTIES ENVIRONMENT PLUMB_DOT_PRODUCTS=0)

include(Emulation.cmake)
include(engine/vulkan/Tests.cmake)
add_subdirectory(fuzz)

# The tests build these against an installation. This target only tells tools/lint how to read them.
file(GLOB example_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/examples/cpp/*.cc)
add_library(cpp_examples OBJECT EXCLUDE_FROM_ALL ${example_sources})
target_link_libraries(cpp_examples PRIVATE plumb::plumb)

# `make test-threads`: the threads test and only the code that it runs, under ThreadSanitizer.
set(sanitized_sources api/threads_test.cc helpers/graph_builder.cc)
foreach(part support/* tensor/* kernels/* graph/* ops/* engine/* report/wording api/context
             report/device_report api/engine api/errors api/results api/tensor)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${part}.cc)
  list(APPEND sanitized_sources ${sources})
endforeach()
add_executable(sanitized_threads_test EXCLUDE_FROM_ALL ${sanitized_sources})
set_target_properties(sanitized_threads_test PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
target_include_directories(sanitized_threads_test PRIVATE . ../src ../include)
target_include_directories(sanitized_threads_test SYSTEM PRIVATE
                           $<TARGET_PROPERTY:plumb_engine,INTERFACE_SYSTEM_INCLUDE_DIRECTORIES>)
target_sources(sanitized_threads_test PRIVATE ${PLUMB_GENERATED_DIR}/engine/vulkan/volk.cc
                                              ${PLUMB_GENERATED_DIR}/engine/vulkan/shaders.cc)
add_dependencies(sanitized_threads_test plumb_engine)
target_compile_options(sanitized_threads_test PRIVATE -fsanitize=thread -O1 -g1 -w
                                                      -ffunction-sections)
# Functions that the test never calls are dropped, so what they need may be missing.
target_link_options(sanitized_threads_test PRIVATE -fsanitize=thread LINKER:--gc-sections)
target_link_libraries(sanitized_threads_test PRIVATE fmt::fmt nlohmann_json::nlohmann_json
                                                     PkgConfig::Highway GTest::gtest_main)
