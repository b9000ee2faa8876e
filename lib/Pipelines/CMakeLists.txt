ballast_layer(BallastPipelines
  SOURCES Pipelines.cpp
  USES BallastConversion
  MLIR MLIRRegisterAllDialects MLIRRegisterAllExtensions MLIRToLLVMIRTranslationRegistration)
