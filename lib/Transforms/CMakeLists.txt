ballast_layer(BallastTransforms
  SOURCES
    Accesses.cpp
    Bufferize.cpp
    Loans.cpp
    OneShotGaps.cpp
    ParameterRecorder.cpp
    ParametersToArguments.cpp
    RecordParameters.cpp
    ResolveInplace.cpp
    Simplify.cpp
    StructureControlFlow.cpp
    ViewPaths.cpp
  USES BallastAnalysis)
