ballast_layer(BallastConversion
  SOURCES
    BallastToRuntime.cpp
    ComputeToCuda.cpp
    CudaCalls.cpp
    Deallocate.cpp
    ExpandFloat8.cpp
    Kernels.cpp
    LowerBuffers.cpp
    LowerCalls.cpp
    Manifest.cpp
    OutlineCompute.cpp
    RefCounts.cpp
    RuntimeCalls.cpp
  USES BallastTransforms BallastRuntime)
