ballast_layer(BallastTransforms
  SOURCES
    Accesses.cpp
    Bufferize.cpp
    Loans.cpp
    ParameterRecorder.cpp
    ParametersToArguments.cpp
    RecordParameters.cpp
    ResolveInplace.cpp
    Simplify.cpp
    StructureControlFlow.cpp
    ViewPaths.cpp
    Yields.cpp
  USES BallastAnalysis)
