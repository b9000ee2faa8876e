cmake_minimum_required(VERSION 3.25)
project(Kernel LANGUAGES C)

find_package(Ballast REQUIRED COMPONENTS Runtime Tools)
foreach(tool mlir-opt mlir-translate llc)
  find_program(${tool} NAMES ${tool}-22 ${tool} REQUIRED)
endforeach()

set(passes
  # An index out of bounds or a division by zero becomes an error.
  ballast-insert-checks
  # Ballast's own ops become calls of its runtime, and compute stays linalg on buffers.
  ballast-bufferize
  ballast-deallocate
  convert-ballast-to-host
  bufferization-lower-deallocations
  ballast-lower-buffers
  # Ops that name a kernel become its calls, and the others loops.
  ballast-lower-to-kernels
  convert-linalg-to-loops
  # Entries, and a status in place of each cf.assert.
  expand-strided-metadata
  lower-affine
  convert-scf-to-cf
  ballast-lower-calls
  convert-to-llvm
  reconcile-unrealized-casts)
list(JOIN passes , passes)

set(plugin $<TARGET_FILE:Ballast::Plugin>)
add_custom_command(OUTPUT step.o
  COMMAND ${mlir-opt} --load-dialect-plugin=${plugin} --load-pass-plugin=${plugin}
          "--pass-pipeline=builtin.module(${passes})" ${PROJECT_SOURCE_DIR}/step.mlir -o lowered.mlir
  COMMAND ${mlir-translate} --mlir-to-llvmir lowered.mlir -o step.ll
  COMMAND ${llc} --filetype=obj --relocation-model=pic step.ll -o step.o
  DEPENDS step.mlir
  VERBATIM)

add_executable(step Main.c step.o)
target_link_libraries(step PRIVATE Ballast::Runtime)
