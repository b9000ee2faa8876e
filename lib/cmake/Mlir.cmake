# Finds MLIR, unless a parent project has it, and follows the way in which that one is used.

if(NOT TARGET MLIRIR)
  find_package(MLIR REQUIRED CONFIG HINTS /usr/lib/llvm-22/lib/cmake/mlir)
  # Packaged MLIR does not say so, but only its shared library lets a plugin share type ids with a
  # stock mlir-opt.
  if(NOT DEFINED MLIR_LINK_MLIR_DYLIB AND TARGET MLIR)
    set(MLIR_LINK_MLIR_DYLIB ON)
  endif()
endif()

foreach(variable LLVM_VERSION_MAJOR LLVM_INCLUDE_DIRS MLIR_INCLUDE_DIRS MLIR_TABLEGEN_EXE)
  if(NOT ${variable})
    message(FATAL_ERROR "Ballast uses the MLIR targets of its parent project, but ${variable} is "
                        "not set. Set it as find_package(MLIR) would, before adding Ballast.")
  endif()
endforeach()
if(NOT LLVM_VERSION_MAJOR EQUAL 22)
  message(FATAL_ERROR "Ballast needs MLIR 22, but this build has MLIR ${LLVM_VERSION_MAJOR}, with "
                      "headers in ${MLIR_INCLUDE_DIRS}. Set MLIR_DIR to another.")
endif()

if(NOT COMMAND mlir_tablegen)
  list(APPEND CMAKE_MODULE_PATH ${MLIR_CMAKE_DIR} ${LLVM_CMAKE_DIR})
  include(TableGen)
  include(AddLLVM)
  include(AddMLIR)
endif()
include_directories(SYSTEM ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS} ${PROJECT_BINARY_DIR}/include)

# NDEBUG changes the layout of MLIR's classes, so it follows MLIR's build and not the build type.
if(LLVM_ENABLE_ASSERTIONS)
  set(BALLAST_MLIR_OPTIONS -UNDEBUG)
else()
  set(BALLAST_MLIR_OPTIONS -DNDEBUG)
endif()
if(NOT LLVM_ENABLE_RTTI)
  list(APPEND BALLAST_MLIR_OPTIONS $<$<COMPILE_LANGUAGE:CXX>:-fno-rtti>)
endif()

# ballast_link_mlir(TARGET PUBLIC|PRIVATE library...)
# The libraries are MLIR's static ones, for a build that does not use the shared one.
function(ballast_link_mlir target scope)
  if(MLIR_LINK_MLIR_DYLIB)
    target_link_libraries(${target} ${scope} MLIR LLVM)
  else()
    target_link_libraries(${target} ${scope} ${ARGN})
  endif()
  target_compile_options(${target} ${scope} ${BALLAST_MLIR_OPTIONS})
endfunction()
