# Turns whatever is missing into one message that names the packages to install.

# plumb_needs(VARIABLE PACKAGE) notes PACKAGE unless a search has set VARIABLE.
macro(plumb_needs found package)
  if(NOT ${found})
    list(APPEND PLUMB_MISSING ${package})
  endif()
endmacro()

function(plumb_require_needs)
  if(PLUMB_MISSING)
    list(JOIN PLUMB_MISSING " " packages)
    message(FATAL_ERROR "plumb cannot be built without these packages. On Debian or Ubuntu, run:\n"
                        "  sudo apt-get install ${packages}\n")
  endif()
endfunction()

# Before project(), whose own complaint names no package. Any but the usual choice is CMake's affair.
function(plumb_require_compiler)
  if(NOT CMAKE_TOOLCHAIN_FILE AND NOT DEFINED ENV{CXX}
     AND "${CMAKE_CXX_COMPILER}" MATCHES "^(c[+][+])?$")
    find_program(compiler NAMES c++ g++ clang++ NO_CACHE)
    plumb_needs(compiler g++)
    plumb_require_needs()
  endif()
endfunction()
