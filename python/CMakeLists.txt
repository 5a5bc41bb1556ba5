# The package `plumb`. It can be imported from this folder's counterpart in the build tree.

find_package(Python 3.11 QUIET COMPONENTS Interpreter Development.Module)
plumb_needs(Python_FOUND python3-dev)
plumb_require_needs()

execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_DIR OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(NOT nanobind_DIR)
  message(FATAL_ERROR "The module needs nanobind: ${Python_EXECUTABLE} -m pip install nanobind")
endif()
find_package(nanobind CONFIG REQUIRED)

set(package ${CMAKE_CURRENT_BINARY_DIR}/plumb)
file(GLOB sources CONFIGURE_DEPENDS src/*.cc)
nanobind_add_module(plumb_python NB_SUPPRESS_WARNINGS NB_DOMAIN plumb PROTECT_STACK ${sources})
get_target_property(nanobind_library plumb_python LINK_LIBRARIES)
target_compile_options(${nanobind_library} PRIVATE -w)
target_link_libraries(plumb_python PRIVATE plumb_api)
# Its copy of the library must not be confused with a libplumb in the same process.
target_link_options(plumb_python PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(plumb_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})

file(GLOB scripts CONFIGURE_DEPENDS plumb/*.py plumb/*.pyi plumb/py.typed)
file(MAKE_DIRECTORY ${package})
foreach(path IN LISTS scripts ITEMS ${PROJECT_SOURCE_DIR}/include)
  get_filename_component(name ${path} NAME)
  file(CREATE_LINK ${path} ${package}/${name} SYMBOLIC)
endforeach()

if(SKBUILD)
  install(TARGETS plumb_python DESTINATION plumb COMPONENT wheel)
  install(TARGETS plumb DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT wheel)
  # What a plugin includes.
  set(headers plugin.h plumb_c.h export.h)
  list(TRANSFORM headers PREPEND ${PROJECT_SOURCE_DIR}/include/plumb/)
  install(FILES ${headers} DESTINATION plumb/include/plumb COMPONENT wheel)
endif()
