cmake_minimum_required(VERSION 3.16)
project(plumb_c_example C)

find_package(plumb 0.2 REQUIRED)

add_executable(score score.c)
target_link_libraries(score PRIVATE plumb::plumb)
