ballast_compiler_layer(IR
  MLIR MLIRArithDialect MLIRBufferizationDialect MLIRDataLayoutInterfaces MLIRDialectUtils MLIRIR
       MLIRMemRefDialect MLIRShardDialect MLIRViewLikeInterface)
