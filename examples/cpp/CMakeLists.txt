cmake_minimum_required(VERSION 3.16)
project(plumb_cpp_examples CXX)

find_package(plumb 0.2 REQUIRED)

foreach(example score repair)
  add_executable(${example} ${example}.cc)
  target_link_libraries(${example} PRIVATE plumb::plumb)
endforeach()
