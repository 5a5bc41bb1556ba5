cmake_minimum_required(VERSION 3.22)
include(cmake/Needs.cmake)
plumb_require_compiler()
project(plumb VERSION 0.2.0 LANGUAGES CXX
        DESCRIPTION "A neural-network runtime that does not let a model go silently wrong")

option(PLUMB_TESTS "Build the tests" OFF)
option(PLUMB_BENCHMARKS "Build the kernel benchmarks" OFF)
option(PLUMB_PYTHON "Build the Python module" OFF)
option(PLUMB_UNITY "Compile each folder as one file, which is quicker from cold" ON)
option(PLUMB_WERROR "Treat compiler warnings as errors" OFF)
option(PLUMB_SANITIZE "Build with ASan and UBSan, and for libFuzzer" OFF)

include(cmake/Toolchain.cmake)
include(cmake/Sanitizers.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Layers.cmake)
include(cmake/Page.cmake)
include(cmake/Vulkan.cmake)

# Lowest first. A layer may include only those listed before it.
plumb_layer(support fmt::fmt nlohmann_json::nlohmann_json)
plumb_layer(tensor)
plumb_layer(kernels PkgConfig::Highway Threads::Threads)
plumb_layer(measure)
plumb_layer(graph)
plumb_layer(ops)
plumb_layer(formats protobuf::libprotobuf-lite PkgConfig::Icu xxhash_header flatbuffers_headers
            pugixml::pugixml)
plumb_layer(data PkgConfig::Zip JPEG::JPEG PNG::PNG PkgConfig::Stb PkgConfig::Exif libcsv)
plumb_layer(passes)
plumb_layer(engine)
plumb_layer(generation)
plumb_layer(precision)
plumb_layer(candidates)
plumb_layer(compare)
plumb_layer(quantize Eigen3::Eigen)
plumb_layer(shapes)
plumb_layer(buffers)
plumb_layer(align)
plumb_layer(diagnose)
plumb_layer(surgery)
plumb_layer(targets)
plumb_layer(report pugixml::pugixml)
plumb_layer(jobs)
plumb_layer(api ${CMAKE_DL_LIBS})
plumb_layer(cli CLI11::CLI11)

plumb_add_vulkan(plumb_engine)
plumb_embed_page(plumb_report)
include(cmake/Library.cmake)
include(cmake/Runner.cmake)
include(cmake/SharedFiles.cmake)

target_compile_definitions(plumb_report PRIVATE PLUMB_VERSION="${PROJECT_VERSION}")

# Highway includes each kernel's file again for every instruction set.
set_target_properties(plumb_kernels PROPERTIES UNITY_BUILD OFF)
# It sees the public names, which the rest of its folder must not.
set_source_files_properties(src/api/c_interface.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# These loops are left to the compiler to vectorize.
set_source_files_properties(src/measure/channels.cc PROPERTIES COMPILE_OPTIONS -O3)
plumb_cold_layers(shapes surgery targets report jobs cli)

if(PLUMB_PYTHON)
  add_subdirectory(python)
endif()

if(PLUMB_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

if(PLUMB_BENCHMARKS)
  add_subdirectory(benchmarks)
endif()
