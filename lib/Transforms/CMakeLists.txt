ballast_compiler_layer(Transforms
  USES Analysis
  ALSO ballast/Runtime/Distribution.h
  MLIR
    MLIRAffineToStandard
    MLIRAffineUtils
    MLIRBufferizationTransforms
    MLIRControlFlowToSCF
    MLIRControlFlowTransforms
    MLIRFuncTransforms
    MLIRLinalgTransforms
    MLIRMLProgramDialect
    MLIRQuantDialect
    MLIRSCFTransforms
    MLIRSparseTensorDialect
    MLIRTransforms
    MLIRVectorDialect)
