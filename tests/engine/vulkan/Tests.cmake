# The engine's tests again, on a Vulkan device: see tests/engine/tested_device.h. A software driver
# runs one dispatch after another, so only the validation layer can see that a barrier is missing.

set(PLUMB_TEST_DEVICE vulkan CACHE STRING "The device that the Vulkan tests run on")
set(PLUMB_TEST_PERCENT 6 CACHE STRING "The share of the random cases that they try")

function(plumb_vulkan_test name filter)
  add_test(NAME ${name} COMMAND engine_test --gtest_brief=1 --gtest_filter=${filter})
  set(environment
      PLUMB_TEST_DEVICE=${PLUMB_TEST_DEVICE} PLUMB_TEST_PERCENT=${PLUMB_TEST_PERCENT} ${ARGN}
      VK_INSTANCE_LAYERS=VK_LAYER_KHRONOS_validation
      VK_LAYER_VALIDATE_SYNC=1
      VK_LAYER_ENABLES=VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT
      XDG_CACHE_HOME=${CMAKE_CURRENT_BINARY_DIR}/cache)
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment}" LABELS vulkan TIMEOUT 3600
                                          FAIL_REGULAR_EXPRESSION "Validation Error")
endfunction()

plumb_vulkan_test(vulkan Vulkan*)
plumb_vulkan_test(vulkan-floats Kernels.*:VastWindows.*:Winograd.*:LargeConv.*)
plumb_vulkan_test(vulkan-integers Integers.*:NarrowWeights.*)
plumb_vulkan_test(vulkan-graphs RandomGraphs.*:Shortcuts.*)
string(JOIN : tiled VulkanShaders.Products* Kernels.*Conv Kernels.Products* Kernels.Reductions
       Kernels.Softmax* Integers.Convolutions Shortcuts.Attention)
plumb_vulkan_test(vulkan-as-a-large-gpu ${tiled} PLUMB_TEST_AS=large)
