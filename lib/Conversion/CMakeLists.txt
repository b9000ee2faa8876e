ballast_layer(BallastConversion
  SOURCES
    BallastToRuntime.cpp
    ComputeToCuda.cpp
    CountCopies.cpp
    CudaCalls.cpp
    Deallocate.cpp
    ExpandFloat8.cpp
    FoldTransposes.cpp
    Kernels.cpp
    LowerBuffers.cpp
    LowerCalls.cpp
    LowerToBlas.cpp
    Manifest.cpp
    OutlineCompute.cpp
    RefCounts.cpp
    RuntimeCalls.cpp
  USES BallastTransforms BallastRuntime)
