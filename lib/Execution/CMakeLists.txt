# LLVM's code for bf16 calls rounding functions that GCC 12's libgcc lacks.
ballast_layer(BallastExecution
  SOURCES Executable.cpp Source.cpp
  USES BallastPipelines BallastCheckpoint mlir_float16_utils
  MLIR MLIRExecutionEngine)
# MLIR's shared library leaves it out.
if(MLIR_LINK_MLIR_DYLIB)
  target_link_libraries(BallastExecution PUBLIC MLIRExecutionEngineShared)
endif()
