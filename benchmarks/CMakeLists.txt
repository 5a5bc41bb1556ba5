find_package(benchmark REQUIRED)

add_executable(layer_benchmark layers.cc ${PROJECT_SOURCE_DIR}/tests/helpers/graph_builder.cc)
target_include_directories(layer_benchmark PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(layer_benchmark PRIVATE plumb_engine benchmark::benchmark)
