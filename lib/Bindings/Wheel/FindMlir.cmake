# For a build by pip, before the C++ compiler is chosen. Unless BALLAST_BUILD_COMPILER is OFF, it
# looks for one that works with the installed MLIR, and turns AUTO into ON or OFF.
#
# Another project makes each attempt, as MLIR's package ends the configuration if it is only partly
# installed.

if(NOT BALLAST_BUILD_COMPILER)
  return()
endif()

set(candidates ${CMAKE_CXX_COMPILER})
if(NOT candidates)
  set(candidates $ENV{CXX} clang++-22 clang++ c++)
endif()
set(options)
foreach(variable CMAKE_MAKE_PROGRAM MLIR_DIR)
  if(${variable})
    list(APPEND options -D${variable}=${${variable}})
  endif()
endforeach()

set(causes "")
foreach(candidate IN LISTS candidates)
  execute_process(
    COMMAND ${CMAKE_COMMAND} -E env CXX=${candidate}
            ${CMAKE_COMMAND} --fresh -S ${CMAKE_CURRENT_LIST_DIR}/Probe
            -B ${CMAKE_BINARY_DIR}/probe -G ${CMAKE_GENERATOR} ${options}
            "-DCMAKE_PREFIX_PATH=${CMAKE_PREFIX_PATH}"
    RESULT_VARIABLE status OUTPUT_QUIET ERROR_VARIABLE errors)
  if(status EQUAL 0)
    message(STATUS "Building Ballast's compiler too, with ${candidate}; "
                   "BALLAST_BUILD_COMPILER=OFF leaves it out")
    set(ENV{CXX} ${candidate})
    set(BALLAST_BUILD_COMPILER ON CACHE BOOL "Build the parts that need MLIR" FORCE)
    return()
  endif()
  string(REGEX REPLACE "[ \n]+" " " errors "${errors}")
  string(APPEND causes "\n  With ${candidate}: ${errors}")
endforeach()

if(NOT BALLAST_BUILD_COMPILER STREQUAL AUTO)
  message(FATAL_ERROR "Ballast's compiler needs MLIR 22. On Debian, 'tools/quickstart run' installs "
                      "it, and BALLAST_BUILD_COMPILER=OFF builds all the rest without.${causes}")
endif()
message(STATUS "Building without Ballast's compiler, as there is no usable MLIR 22${causes}")
set(BALLAST_BUILD_COMPILER OFF CACHE BOOL "Build the parts that need MLIR" FORCE)
