# LLVM's code for bf16 calls rounding functions that GCC 12's libgcc lacks.
ballast_layer(BallastExecution
  SOURCES Executable.cpp Source.cpp
  USES BallastPipelines BallastCheckpoint MLIRExecutionEngineShared mlir_float16_utils)
