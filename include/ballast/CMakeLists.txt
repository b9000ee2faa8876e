# Generated headers go beside the place of their source in the build tree.
function(ballast_tablegen source)
  set(LLVM_TARGET_DEFINITIONS ${source})
  while(ARGN)
    list(POP_FRONT ARGN output flags)
    separate_arguments(flags)
    cmake_path(GET output PARENT_PATH folder)
    file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${folder})
    mlir_tablegen(${output} ${flags})
  endwhile()
  set(TABLEGEN_OUTPUT ${TABLEGEN_OUTPUT} PARENT_SCOPE)
endfunction()

ballast_tablegen(IR/Ops.td
  IR/Dialect.h.inc -gen-dialect-decls
  IR/Dialect.cpp.inc -gen-dialect-defs
  IR/Types.h.inc -gen-typedef-decls
  IR/Types.cpp.inc -gen-typedef-defs
  IR/Ops.h.inc -gen-op-decls
  IR/Ops.cpp.inc -gen-op-defs)
ballast_tablegen(Transforms/Passes.td
  Transforms/Passes.h.inc "-gen-pass-decls -name Transforms")
ballast_tablegen(Conversion/Passes.td
  Conversion/Passes.h.inc "-gen-pass-decls -name Conversion")
add_custom_target(BallastGeneratedHeaders DEPENDS ${TABLEGEN_OUTPUT})
