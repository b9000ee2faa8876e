add_subdirectory(CudaDouble)

ballast_unit_test(BallastRuntimeTests
  SOURCES
    CallTest.cpp
    CastTest.cpp
    CpuLimitTest.cpp
    CudaDoubleTest.cpp
    CudaHashTest.cpp
    CudaTest.cpp
    DLPackTest.cpp
    DeclareTest.cpp
    Harness.cpp
    HookTest.cpp
    HostDeviceTest.cpp
    LoadTest.cpp
    MemoryReportTest.cpp
    MemoryTest.cpp
    NullArgumentTest.cpp
    PlaceTest.cpp
    ProgramTest.cpp
    StoreTest.cpp
    SwapTest.cpp
    TableTest.cpp
    TagTest.cpp
    TrafficTest.cpp
    ViewTest.cpp
  LIBRARIES BallastRuntimeObjects BallastCudaDouble)
ballast_precompile(BallastRuntimeTests ${BALLAST_STANDARD_HEADERS} <gmock/gmock.h>)
target_include_directories(BallastRuntimeTests PRIVATE ${PROJECT_SOURCE_DIR}/lib/Runtime)
target_compile_definitions(BallastRuntimeTests PRIVATE
  BALLAST_CUDA_DOUBLE="$<TARGET_FILE:BallastCudaDouble>")

# Checkpoints link the library, so this cannot share an executable with its objects.
ballast_unit_test(BallastCudaFailureTests
  SOURCES CudaFailureTest.cpp Harness.cpp
  LIBRARIES BallastCheckpoint BallastRuntime BallastCudaDouble)
target_compile_definitions(BallastCudaFailureTests PRIVATE
  BALLAST_CUDA_DOUBLE="$<TARGET_FILE:BallastCudaDouble>")

# This one is C, and uses the library itself.
add_executable(BallastEmbedTest EmbedTest.c)
set_target_properties(BallastEmbedTest PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test)
target_link_libraries(BallastEmbedTest PRIVATE BallastRuntime)
add_test(NAME BallastEmbedTest COMMAND BallastEmbedTest)
add_dependencies(check-ballast BallastEmbedTest)

# Apart from the rest, so that ThreadSanitizer's build is small.
ballast_unit_test(BallastConcurrencyTests
  SOURCES BatchTest.cpp ConcurrencyTest.cpp Harness.cpp
  LIBRARIES BallastRuntimeObjects BallastCudaDouble)
# BatchTest.cpp counts calls of operator new and aligned_alloc.
target_link_options(BallastConcurrencyTests PRIVATE LINKER:--wrap=_Znwm,--wrap=aligned_alloc)
target_compile_definitions(BallastConcurrencyTests PRIVATE
  BALLAST_CUDA_DOUBLE="$<TARGET_FILE:BallastCudaDouble>")
