# `make test-arm`: the kernel and engine tests, with only the layers that they run, under qemu.

cmake_minimum_required(VERSION 3.22)
project(plumb_on_arm LANGUAGES CXX)

cmake_path(SET PROJECT_SOURCE_DIR NORMALIZE ${CMAKE_CURRENT_SOURCE_DIR}/../..)
include(${PROJECT_SOURCE_DIR}/cmake/Toolchain.cmake)
include(${PROJECT_SOURCE_DIR}/cmake/Layers.cmake)
include(${PROJECT_SOURCE_DIR}/cmake/Needs.cmake)
include(${PROJECT_SOURCE_DIR}/cmake/Vulkan.cmake)

find_package(Threads REQUIRED)
find_package(GTest CONFIG REQUIRED)
find_library(FMT_LIBRARY fmt REQUIRED)
find_library(HIGHWAY_LIBRARY hwy REQUIRED)
include_directories(SYSTEM ${PLUMB_ARM_ROOT}/usr/include)

plumb_layer(support ${FMT_LIBRARY})
plumb_layer(tensor)
plumb_layer(kernels ${HIGHWAY_LIBRARY} Threads::Threads)
plumb_layer(graph)
plumb_layer(ops)
plumb_layer(engine)
plumb_add_vulkan(plumb_engine)

# The kernels are built as they are released. The rest only has to be quick enough to emulate.
# At -O1, GCC takes a moved std::optional for uninitialized.
foreach(layer graph ops engine)
  target_compile_options(plumb_${layer} PRIVATE -O1 -Wno-maybe-uninitialized)
  target_precompile_headers(plumb_${layer} PRIVATE ${PROJECT_SOURCE_DIR}/src/graph/graph.h
                            ${PROJECT_SOURCE_DIR}/src/support/error.h <algorithm> <cmath>)
endforeach()

enable_testing()
set(tests ${PROJECT_SOURCE_DIR}/tests)
foreach(layer kernels engine)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${tests}/${layer}/*.cc)
  add_executable(${layer}_test ${sources} ${tests}/helpers/graph_builder.cc)
  target_compile_options(${layer}_test PRIVATE -O0)
  target_include_directories(${layer}_test PRIVATE ${tests})
  target_link_libraries(${layer}_test PRIVATE plumb_engine GTest::gmock_main)
  target_precompile_headers(${layer}_test PRIVATE <gmock/gmock.h> <random>)

  # The Cortex-A72 of a TDA4 has no dot product. The A76 has it, as a Jetson Orin's cores do.
  foreach(core cortex-a72 cortex-a76)
    add_test(NAME ${layer}-on-${core} COMMAND ${layer}_test --gtest_brief=1 --gtest_filter=-Vulkan*)
    set_tests_properties(${layer}-on-${core} PROPERTIES ENVIRONMENT QEMU_CPU=${core})
  endforeach()
endforeach()
