# For `make test-arm` and `make test-x86`: tests/emulated-plumb runs the program under qemu, on the
# processor that QEMU_CPU names.

if(CMAKE_CROSSCOMPILING)
  list(JOIN CMAKE_CROSSCOMPILING_EMULATOR "' '" emulator)
  # The layers that compute are built as they are released. These only have to be right.
  foreach(layer data passes generation precision candidates compare shapes buffers align diagnose
                surgery targets report jobs api cli)
    target_compile_options(plumb_${layer} PRIVATE -O0)
  endforeach()
else()
  set(emulator qemu-${CMAKE_SYSTEM_PROCESSOR})
endif()

file(GENERATE OUTPUT emulated-plumb
     CONTENT "#!/bin/sh\nexec '${emulator}' '$<TARGET_FILE:plumb>' \"$@\"\n"
     FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)
