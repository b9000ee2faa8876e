# Configures only if MLIR 22 is installed, and works with the C++ compiler.
cmake_minimum_required(VERSION 3.25)
project(Probe LANGUAGES C CXX)

find_package(MLIR REQUIRED CONFIG HINTS /usr/lib/llvm-22/lib/cmake/mlir)
if(NOT LLVM_VERSION_MAJOR EQUAL 22)
  message(FATAL_ERROR "${MLIR_DIR} holds MLIR ${LLVM_VERSION_MAJOR}")
endif()

set(libraries MLIRIR)
if(TARGET MLIR)
  set(libraries MLIR LLVM)
endif()
# MLIR tells traits apart by their names, which GCC and Clang spell differently. Code from the wrong
# one links, and then finds no trait on any of MLIR's own ops.
try_run(status compiled
  SOURCE_FROM_CONTENT Traits.cpp [[
#include "mlir/IR/OpDefinition.h"
int main() {
  mlir::MLIRContext context;
  mlir::OperationName module("builtin.module", &context);
  return module.hasTrait<mlir::OpTrait::IsIsolatedFromAbove>() ? 0 : 1;
}
]]
  CMAKE_FLAGS "-DINCLUDE_DIRECTORIES=${LLVM_INCLUDE_DIRS};${MLIR_INCLUDE_DIRS}"
  LINK_LIBRARIES ${libraries}
  CXX_STANDARD 20
  COMPILE_OUTPUT_VARIABLE output)
if(NOT compiled)
  message(FATAL_ERROR "a program that uses MLIR does not build: ${output}")
elseif(NOT status EQUAL 0)
  message(FATAL_ERROR "MLIR was built by another kind of C++ compiler")
endif()
