# MLIR tells traits apart by their names, which GCC and Clang spell differently. Code from the wrong
# one links, and then finds no trait on any of MLIR's own ops.
function(ballast_check_traits)
  get_target_property(prebuilt MLIRIR IMPORTED)
  if(NOT prebuilt OR CMAKE_CROSSCOMPILING OR BALLAST_TRAITS_CHECKED STREQUAL "${MLIR_DIR}")
    return()
  endif()
  set(libraries MLIRIR)
  if(TARGET MLIR)
    set(libraries MLIR LLVM)
  endif()
  set(flags)
  if(NOT LLVM_ENABLE_RTTI)
    set(flags -fno-rtti)
  endif()
  try_run(status compiled
    SOURCE_FROM_CONTENT Traits.cpp [[
#include "mlir/IR/OpDefinition.h"
int main() {
  mlir::MLIRContext context;
  mlir::OperationName module("builtin.module", &context);
  return module.hasTrait<mlir::OpTrait::IsIsolatedFromAbove>() ? 0 : 42;
}
]]
    CMAKE_FLAGS "-DINCLUDE_DIRECTORIES=${LLVM_INCLUDE_DIRS};${MLIR_INCLUDE_DIRS}"
    COMPILE_DEFINITIONS ${flags}
    LINK_LIBRARIES ${libraries}
    CXX_STANDARD 20
    NO_CACHE
    COMPILE_OUTPUT_VARIABLE output)
  if(NOT compiled)
    message(FATAL_ERROR "A program that uses MLIR does not build:\n${output}")
  elseif(status EQUAL 42)
    message(FATAL_ERROR "The MLIR in ${MLIR_DIR} was built by another kind of C++ compiler than "
                        "${CMAKE_CXX_COMPILER}, and their traits would not match. For Debian's, "
                        "set CMAKE_CXX_COMPILER to clang++-22.")
  endif()
  set(BALLAST_TRAITS_CHECKED "${MLIR_DIR}" CACHE INTERNAL "")
endfunction()
