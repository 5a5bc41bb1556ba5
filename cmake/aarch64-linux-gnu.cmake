# Builds for 64-bit ARM with Debian's cross compiler. PLUMB_ARM_ROOT is a folder into which
# tools/unpack-arm-packages has put the libraries.

set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)

set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES PLUMB_ARM_ROOT)
set(CMAKE_FIND_ROOT_PATH ${PLUMB_ARM_ROOT})
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)

set(ENV{PKG_CONFIG_SYSROOT_DIR} ${PLUMB_ARM_ROOT})
set(ENV{PKG_CONFIG_LIBDIR} ${PLUMB_ARM_ROOT}/usr/lib/aarch64-linux-gnu/pkgconfig)

# Where the linker, and then the emulated loader, find what those libraries need in turn.
set(libraries ${PLUMB_ARM_ROOT}/usr/lib/aarch64-linux-gnu:${PLUMB_ARM_ROOT}/lib/aarch64-linux-gnu)
set(CMAKE_EXE_LINKER_FLAGS_INIT -Wl,-rpath-link,${libraries})
set(CMAKE_CROSSCOMPILING_EMULATOR
    qemu-aarch64 -L /usr/aarch64-linux-gnu -E LD_LIBRARY_PATH=${libraries})
