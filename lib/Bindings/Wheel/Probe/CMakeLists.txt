# Configures only if MLIR 22 is installed.
cmake_minimum_required(VERSION 3.25)
project(Probe LANGUAGES C CXX)

find_package(MLIR REQUIRED CONFIG HINTS /usr/lib/llvm-22/lib/cmake/mlir)
if(NOT LLVM_VERSION_MAJOR EQUAL 22)
  message(FATAL_ERROR "${MLIR_DIR} holds MLIR ${LLVM_VERSION_MAJOR}")
endif()
