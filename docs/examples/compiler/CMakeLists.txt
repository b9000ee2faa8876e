cmake_minimum_required(VERSION 3.25)
project(Toy LANGUAGES C CXX)

set(TOY_BALLAST_GIT "" CACHE STRING "A git URL to build Ballast from, in place of an installed one")

find_package(MLIR REQUIRED CONFIG HINTS /usr/lib/llvm-22/lib/cmake/mlir)
list(APPEND CMAKE_MODULE_PATH ${MLIR_CMAKE_DIR} ${LLVM_CMAKE_DIR})
include(TableGen)
include(AddLLVM)
include(AddMLIR)

if(TOY_BALLAST_GIT)
  include(FetchContent)
  FetchContent_Declare(Ballast GIT_REPOSITORY ${TOY_BALLAST_GIT} GIT_TAG main)
  FetchContent_MakeAvailable(Ballast)
elseif(NOT TARGET Ballast::Pipelines)
  find_package(Ballast REQUIRED COMPONENTS MLIR)
endif()

# TableGen looks for its includes in those of the folder.
include_directories(SYSTEM ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS} ${CMAKE_CURRENT_BINARY_DIR})
include_directories(${Ballast_INCLUDE_DIRS})
set(LLVM_TARGET_DEFINITIONS Toy.td)
mlir_tablegen(ToyDialect.h.inc -gen-dialect-decls -dialect=toy)
mlir_tablegen(ToyDialect.cpp.inc -gen-dialect-defs -dialect=toy)
mlir_tablegen(ToyOps.h.inc -gen-op-decls)
mlir_tablegen(ToyOps.cpp.inc -gen-op-defs)

add_executable(toy-opt Main.cpp Toy.cpp ${TABLEGEN_OUTPUT})
target_link_libraries(toy-opt PRIVATE Ballast::Pipelines)
if(NOT MLIR_LINK_MLIR_DYLIB)
  target_link_libraries(toy-opt PRIVATE MLIROptLib)
endif()
