cmake_minimum_required(VERSION 3.25)
project(Ballast VERSION 0.1.0 LANGUAGES C CXX)

option(BALLAST_BUILD_COMPILER "Build the parts that need MLIR" ON)
option(BALLAST_BUILD_PYTHON "Build the Python package" OFF)
option(BALLAST_BUILD_TESTS "Build the tests" ON)
option(BALLAST_PRECOMPILE_HEADERS "Parse the large headers of other libraries once" OFF)
set(BALLAST_SANITIZERS "" CACHE STRING "Value for -fsanitize=, such as address,undefined")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# Packaged MLIR is built without assertions, and NDEBUG changes the layout of
# its classes, so every build type has to agree with it.
add_compile_definitions(NDEBUG)
add_compile_options(-Wall -Wextra -Wno-unused-parameter)
if(BALLAST_SANITIZERS)
  add_compile_options(-fsanitize=${BALLAST_SANITIZERS} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${BALLAST_SANITIZERS})
endif()
# Lets libFuzzer see into the parsers, in the build that the tests use anyway.
if(BALLAST_SANITIZERS MATCHES address AND CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  set(BALLAST_FUZZ_COVERAGE -fsanitize=fuzzer-no-link)
endif()
include_directories(include)

if(BALLAST_BUILD_COMPILER)
  find_package(MLIR REQUIRED CONFIG HINTS /usr/lib/llvm-22/lib/cmake/mlir)
  if(NOT LLVM_VERSION_MAJOR EQUAL 22)
    message(FATAL_ERROR "Ballast needs MLIR 22, but ${MLIR_DIR} holds "
                        "${LLVM_PACKAGE_VERSION}; set MLIR_DIR")
  endif()
  list(APPEND CMAKE_MODULE_PATH ${MLIR_CMAKE_DIR} ${LLVM_CMAKE_DIR})
  include(TableGen)
  include(AddLLVM)
  include(AddMLIR)
  include_directories(SYSTEM ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS}
                      ${PROJECT_BINARY_DIR}/include)
  add_subdirectory(include/ballast)
endif()

include(lib/Precompile.cmake)
add_subdirectory(lib)
if(BALLAST_BUILD_PYTHON)
  add_subdirectory(lib/Bindings)
endif()
add_subdirectory(tools)
if(BALLAST_BUILD_TESTS)
  enable_testing()
  add_subdirectory(test)
endif()
