ballast_layer(BallastAnalysis
  SOURCES
    Aliases.cpp
    Carriers.cpp
    Form.cpp
    InplaceMap.cpp
    MergePoints.cpp
    ParameterEffects.cpp
    ReferenceFlow.cpp
    Roots.cpp
    Traversal.cpp
  USES BallastIR
  MLIR MLIRControlFlowInterfaces MLIRFunctionInterfaces MLIRLoopLikeInterface MLIRUBDialect)
