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
    add_test(NAME ${layer} COMMAND ${layer}_test --gtest_brief=1)
    set_tests_properties(${layer} PROPERTIES ENVIRONMENT "RC_PARAMS=seed=1")
  endif()
endforeach()
