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
  IR/Attributes.h.inc -gen-attrdef-decls
  IR/Attributes.cpp.inc -gen-attrdef-defs
  IR/Types.h.inc -gen-typedef-decls
  IR/Types.cpp.inc -gen-typedef-defs
  IR/Ops.h.inc -gen-op-decls
  IR/Ops.cpp.inc -gen-op-defs)
ballast_tablegen(IR/Interfaces.td
  IR/Interfaces.h.inc -gen-op-interface-decls
  IR/Interfaces.cpp.inc -gen-op-interface-defs)
ballast_tablegen(Transforms/Passes.td
  Transforms/Passes.h.inc "-gen-pass-decls -name Transforms")
ballast_tablegen(Conversion/Passes.td
  Conversion/Passes.h.inc "-gen-pass-decls -name Conversion")
add_custom_target(BallastGeneratedHeaders DEPENDS ${TABLEGEN_OUTPUT})

# The reference pages. `ballast-docs` copies them to docs/reference, and a test
# fails if those copies are stale.
set(TABLEGEN_OUTPUT)
ballast_tablegen(IR/Ops.td reference/dialect.md -gen-dialect-doc)
ballast_tablegen(IR/Interfaces.td reference/interfaces.md -gen-op-interface-docs)
ballast_tablegen(Transforms/Passes.td reference/transforms.md -gen-pass-doc)
ballast_tablegen(Conversion/Passes.td reference/lowerings.md -gen-pass-doc)
add_custom_target(BallastReference DEPENDS ${TABLEGEN_OUTPUT})
add_custom_target(ballast-docs
  COMMAND ${CMAKE_COMMAND} -E copy ${TABLEGEN_OUTPUT} ${PROJECT_SOURCE_DIR}/docs/reference
  DEPENDS BallastReference)
