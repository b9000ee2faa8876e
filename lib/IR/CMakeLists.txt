ballast_layer(BallastIR
  SOURCES Bytecode.cpp Declarations.cpp Dialect.cpp Interfaces.cpp Sharding.cpp Tables.cpp
          Views.cpp
  MLIR MLIRArithDialect MLIRDataLayoutInterfaces MLIRDialectUtils MLIRIR MLIRShardDialect
       MLIRViewLikeInterface)
