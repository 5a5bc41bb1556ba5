# plumb_layer(NAME [LIBRARY...]) builds src/NAME as the static library plumb_NAME, which links the
# given libraries and every earlier layer. A .proto or .fbs file in the folder is compiled too, and
# a main.cc becomes the program.
#
# Most of a small file's compile time goes to the standard headers and their templates. So with
# PLUMB_UNITY each folder is compiled as one file, and its files' private names must differ.

set(PLUMB_GENERATED_DIR ${PROJECT_BINARY_DIR}/generated)

# The generated headers alone, for tools that parse the code without building it.
add_custom_target(schemas)

function(plumb_compile_proto schema stem result)
  add_custom_command(
    OUTPUT ${stem}.pb.cc ${stem}.pb.h
    COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR}/src --cpp_out ${PLUMB_GENERATED_DIR} ${schema}
    DEPENDS ${schema}
    COMMENT "Compiling ${schema}")
  set_source_files_properties(${stem}.pb.cc PROPERTIES COMPILE_OPTIONS -w)
  set(${result} ${stem}.pb.cc PARENT_SCOPE)
endfunction()

function(plumb_compile_fbs schema stem result)
  cmake_path(GET stem PARENT_PATH folder)
  add_custom_command(
    OUTPUT ${stem}_generated.h
    COMMAND ${FLATC} --cpp --scoped-enums --no-warnings -o ${folder} ${schema}
    DEPENDS ${schema}
    COMMENT "Compiling ${schema}")
  set(${result} ${stem}_generated.h PARENT_SCOPE)
endfunction()

function(plumb_compile_schemas result)
  set(generated "")
  foreach(schema IN LISTS ARGN)
    file(RELATIVE_PATH relative ${PROJECT_SOURCE_DIR}/src ${schema})
    string(REGEX MATCH "^(.*)\\.(proto|fbs)$" parts ${PLUMB_GENERATED_DIR}/${relative})
    cmake_language(CALL plumb_compile_${CMAKE_MATCH_2} ${schema} ${CMAKE_MATCH_1} file)
    list(APPEND generated ${file})
  endforeach()
  set(${result} ${generated} PARENT_SCOPE)
endfunction()

function(plumb_unite_folders target)
  foreach(source IN LISTS ARGN)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD "${PLUMB_UNITY}" UNITY_BUILD_MODE GROUP)
endfunction()

# Layers in which no job spends its time. At -O1, GCC takes a moved optional for uninitialized.
function(plumb_cold_layers)
  foreach(name IN LISTS ARGN)
    target_compile_options(
      plumb_${name} PRIVATE $<$<CONFIG:Release>:-O1>
                            $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
  endforeach()
endfunction()

function(plumb_layer name)
  set(folder ${PROJECT_SOURCE_DIR}/src/${name})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cc)
  file(GLOB_RECURSE schemas CONFIGURE_DEPENDS ${folder}/*.proto ${folder}/*.fbs)
  list(REMOVE_ITEM sources ${folder}/main.cc)
  if(NOT sources)
    return()
  endif()
  file(MAKE_DIRECTORY ${PLUMB_GENERATED_DIR})
  plumb_compile_schemas(generated ${schemas})
  if(generated)
    add_custom_target(${name}_schemas DEPENDS ${generated})
    add_dependencies(schemas ${name}_schemas)
  endif()

  add_library(plumb_${name} STATIC ${sources} ${generated})
  plumb_unite_folders(plumb_${name} ${sources})
  target_include_directories(plumb_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_include_directories(plumb_${name} SYSTEM PUBLIC ${PLUMB_GENERATED_DIR})
  target_link_libraries(plumb_${name} PUBLIC ${PLUMB_TOP_LAYER})
  if(name STREQUAL "support")
    target_link_libraries(plumb_${name} PUBLIC ${ARGN})
  else()
    target_link_libraries(plumb_${name} PRIVATE ${ARGN})
  endif()

  if(EXISTS ${folder}/main.cc)
    add_executable(plumb ${folder}/main.cc)
    target_link_libraries(plumb PRIVATE plumb_${name} ${ARGN})
  endif()
  set(PLUMB_TOP_LAYER plumb_${name} PARENT_SCOPE)
  set(PLUMB_LAYERS ${PLUMB_LAYERS} ${name} PARENT_SCOPE)
endfunction()
