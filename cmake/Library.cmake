# libplumb, which exports only include/plumb, and what `cmake --install` gives.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

target_include_directories(plumb_api PUBLIC ${PROJECT_SOURCE_DIR}/include)

add_library(plumb_library SHARED $<TARGET_OBJECTS:plumb_api>)
add_library(plumb::plumb ALIAS plumb_library)
target_link_libraries(plumb_library PRIVATE plumb_api)
target_compile_features(plumb_library INTERFACE cxx_std_17)
target_include_directories(
  plumb_library INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                          $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
# Hidden visibility does not cover the standard library's templates; the script does.
target_link_options(plumb_library PRIVATE
                    LINKER:--version-script=${CMAKE_CURRENT_LIST_DIR}/exports.map)
set_target_properties(
  plumb_library
  PROPERTIES OUTPUT_NAME plumb
             EXPORT_NAME plumb
             LINKER_LANGUAGE CXX
             VERSION ${PROJECT_VERSION}
             SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
             LINK_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/exports.map)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/plumb)
install(TARGETS plumb COMPONENT program)
install(TARGETS plumb_library EXPORT plumb COMPONENT library)
install(DIRECTORY include/plumb TYPE INCLUDE COMPONENT library)
install(EXPORT plumb NAMESPACE plumb:: FILE plumbConfig.cmake DESTINATION ${package_dir}
        COMPONENT library)
# As the soname has it: options may grow in each minor release.
write_basic_package_version_file(plumbConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/plumbConfigVersion.cmake DESTINATION ${package_dir}
        COMPONENT library)

# Paths from the .pc file's own folder, so that the installed tree may be moved.
file(RELATIVE_PATH PLUMB_PC_TO_INCLUDE ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(${CMAKE_CURRENT_LIST_DIR}/plumb.pc.in plumb.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/plumb.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig
        COMPONENT library)
