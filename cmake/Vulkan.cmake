# plumb_add_vulkan(TARGET) gives TARGET what src/engine/vulkan needs: volk, which finds Vulkan's
# functions at run time, and the shaders, compiled to SPIR-V and embedded as shaders.h declares.
#
# Cooperative matrices need glslang 13 and Vulkan's headers from 1.3.255 on. PLUMB_VULKAN_SDK names
# a prefix with newer ones than the system has.

set(PLUMB_VULKAN_SDK "$ENV{VULKAN_SDK}" CACHE PATH "A prefix with glslang and Vulkan's headers")

function(plumb_find_vulkan)
  find_program(glslang NAMES glslang glslangValidator NAMES_PER_DIR HINTS ${PLUMB_VULKAN_SDK}/bin
               NO_CACHE)
  find_path(vulkan_headers vulkan/vulkan_core.h HINTS ${PLUMB_VULKAN_SDK}/include NO_CACHE
            NO_CMAKE_FIND_ROOT_PATH)
  find_file(volk_source volk.c PATH_SUFFIXES volk NO_CACHE NO_CMAKE_FIND_ROOT_PATH)
  find_path(spirv_headers spirv/unified1/spirv.hpp NO_CACHE NO_CMAKE_FIND_ROOT_PATH)
  plumb_needs(glslang glslang-tools)
  plumb_needs(vulkan_headers libvulkan-dev)
  plumb_needs(volk_source libvulkan-volk-dev)
  plumb_needs(spirv_headers spirv-headers)
  plumb_require_needs()

  file(STRINGS ${vulkan_headers}/vulkan/vulkan_core.h has_extension
       REGEX "define VK_KHR_cooperative_matrix ")
  execute_process(COMMAND ${glslang} --version OUTPUT_VARIABLE version)
  string(REGEX MATCH "Glslang Version: [0-9]+:([0-9]+)" version "${version}")
  if(has_extension AND CMAKE_MATCH_1 GREATER_EQUAL 13)
    set(has_matrices ON PARENT_SCOPE)
  endif()
  cmake_path(GET volk_source PARENT_PATH volk_headers)
  set(headers ${vulkan_headers} ${volk_headers} ${spirv_headers})
  # A cross compiler looks there last by itself, and must not find the host's C library first.
  list(REMOVE_ITEM headers /usr/include)
  set(headers ${headers} PARENT_SCOPE)
  set(glslang ${glslang} PARENT_SCOPE)
endfunction()

# Compiles SOURCE with those definitions, and adds it to `modules` and to the table in `entries`.
macro(plumb_shader name source)
  set(module ${folder}/${name}.inc)
  add_custom_command(
    OUTPUT ${module}
    COMMAND ${glslang} --quiet --target-env vulkan1.2 --keep-uncalled ${ARGN} -x -o ${module}
            ${shaders}/${source}.comp
    DEPENDS ${shaders}/${source}.comp ${includes}
    COMMENT "Compiling the shader ${name}"
    VERBATIM)
  list(APPEND modules ${module})
  string(APPEND entries "  if (name == \"${name}\") {\n    static constexpr uint32_t kWords[] = {\n"
         "#include \"${name}.inc\"\n    };\n    return kWords;\n  }\n")
endmacro()

function(plumb_add_vulkan target)
  plumb_find_vulkan()
  set(shaders ${PROJECT_SOURCE_DIR}/src/engine/vulkan/shaders)
  set(folder ${PLUMB_GENERATED_DIR}/engine/vulkan)
  file(GLOB includes CONFIGURE_DEPENDS ${shaders}/*.glsl)
  file(MAKE_DIRECTORY ${folder})

  set(sources attention columns pointwise resample row_product rows sliding tiled_product winograd)
  if(has_matrices)
    list(APPEND sources matrix_product)
    plumb_shader(matrix_product_integers matrix_product -DINTEGERS -DDOT_PRODUCTS)
    target_compile_definitions(${target} PUBLIC PLUMB_COOPERATIVE_MATRICES)
  endif()
  # A device refuses a whole module that holds an instruction which it lacks, even one never called.
  foreach(source IN LISTS sources)
    plumb_shader(${source} ${source})
    plumb_shader(${source}_half ${source} -DHALF_ARITHMETIC)
  endforeach()
  plumb_shader(tiled_product_integers tiled_product -DINTEGERS)
  plumb_shader(tiled_product_dot tiled_product -DINTEGERS -DDOT_PRODUCTS)

  file(CONFIGURE OUTPUT ${folder}/shaders.cc CONTENT [[
#include "engine/vulkan/shaders.h"

std::span<const uint32_t> plumb::vulkan::find_shader(std::string_view name) {
${entries}  return {};
}
]])
  file(CONFIGURE OUTPUT ${folder}/volk.cc
       CONTENT "#define VOLK_IMPLEMENTATION\n#include <volk.h>\n")
  set_source_files_properties(${folder}/shaders.cc PROPERTIES OBJECT_DEPENDS "${modules}")
  set_source_files_properties(${folder}/volk.cc PROPERTIES COMPILE_OPTIONS -w)
  target_sources(${target} PRIVATE ${folder}/shaders.cc ${folder}/volk.cc ${modules})
  target_include_directories(${target} SYSTEM PUBLIC ${headers})
  target_link_libraries(${target} PRIVATE ${CMAKE_DL_LIBS})
endfunction()
