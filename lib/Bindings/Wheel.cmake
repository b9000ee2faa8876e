# Runs first in a build by pip, whose user has not read about CMake. It names all that the system
# lacks at once, and settles BALLAST_BUILD_COMPILER=AUTO.

set(lacking)
foreach(need nlohmann/json.hpp=nlohmann-json3-dev xxhash.h=libxxhash-dev zip.h=libzip-dev
             zlib.h=zlib1g-dev)
  string(REPLACE "=" ";" need ${need})
  list(POP_FRONT need header package)
  unset(folder)
  find_path(folder ${header} NO_CACHE)
  if(NOT folder)
    list(APPEND lacking ${package})
  endif()
endforeach()
find_package(Python QUIET COMPONENTS Interpreter Development.Module)
if(NOT Python_FOUND)
  list(APPEND lacking python3-dev)
endif()
if(lacking)
  list(JOIN lacking " " lacking)
  message(FATAL_ERROR "Ballast needs headers that this system lacks. On Debian or Ubuntu, run:\n"
                      "  apt-get install ${lacking}")
endif()

if(BALLAST_BUILD_COMPILER STREQUAL AUTO)
  # MLIR's package ends the configuration if it is only partly installed, so another one tries it.
  set(probe ${PROJECT_BINARY_DIR}/mlir-probe)
  file(CONFIGURE OUTPUT ${probe}/CMakeLists.txt @ONLY CONTENT [=[
cmake_minimum_required(VERSION 3.25)
project(Probe C CXX)
set(CMAKE_PREFIX_PATH [[@CMAKE_PREFIX_PATH@]])
find_package(MLIR REQUIRED CONFIG HINTS [[@MLIR_DIR@]] /usr/lib/llvm-22/lib/cmake/mlir)
if(NOT LLVM_VERSION_MAJOR EQUAL 22)
  message(FATAL_ERROR "${MLIR_DIR} holds MLIR ${LLVM_VERSION_MAJOR}")
endif()
]=])
  execute_process(
    COMMAND ${CMAKE_COMMAND} --fresh -S ${probe} -B ${probe}/build -G ${CMAKE_GENERATOR}
            -DCMAKE_MAKE_PROGRAM=${CMAKE_MAKE_PROGRAM} -DCMAKE_C_COMPILER=${CMAKE_C_COMPILER}
            -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER}
    RESULT_VARIABLE status OUTPUT_QUIET ERROR_VARIABLE errors)
  set(found OFF)
  if(status EQUAL 0)
    set(found ON)
    message(STATUS "Building the compiler too; BALLAST_BUILD_COMPILER=OFF leaves it out")
  else()
    message(STATUS "Building without the compiler, as MLIR 22 is not usable:\n${errors}")
  endif()
  set(BALLAST_BUILD_COMPILER ${found} CACHE BOOL "Build the parts that need MLIR" FORCE)
endif()
