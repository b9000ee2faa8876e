add_subdirectory(CudaDouble)

ballast_unit_test(BallastRuntimeTests
  SOURCES
    Program/CallTest.cpp
    API/CastTest.cpp
    Cuda/CudaDeviceTest.cpp
    Cuda/CudaDoubleTest.cpp
    Cuda/CudaHashTest.cpp
    Cuda/CudaTest.cpp
    Cuda/JobQueueTest.cpp
    API/DLPackTest.cpp
    API/DeclareTest.cpp
    Delta/DeltaTest.cpp
    Tags/DictionaryTest.cpp
    Harness.cpp
    API/HookTest.cpp
    Device/HostDeviceTest.cpp
    Loading/LoadTest.cpp
    API/MemoryReportTest.cpp
    Device/MemoryTest.cpp
    API/NullArgumentTest.cpp
    Patch/PatchTest.cpp
    Store/PlaceTest.cpp
    Program/ProgramTest.cpp
    Store/StoreTest.cpp
    Store/SwapTest.cpp
    Keys/TableTest.cpp
    Tags/TagTest.cpp
    Tags/TrafficTest.cpp
    Tags/Trial.cpp
    View/ViewTest.cpp
  LIBRARIES BallastRuntimeObjects BallastCudaDouble)
# Trial.cpp makes calls of operator new and aligned_alloc fail.
target_link_options(BallastRuntimeTests PRIVATE LINKER:--wrap=_Znwm,--wrap=aligned_alloc)
ballast_precompile(BallastRuntimeTests ${BALLAST_STANDARD_HEADERS} <gmock/gmock.h>)
target_compile_definitions(BallastRuntimeTests PRIVATE
  BALLAST_CUDA_DOUBLE="$<TARGET_FILE:BallastCudaDouble>")

# Checkpoints link the library, so this cannot share an executable with its objects.
ballast_unit_test(BallastCudaFailureTests
  SOURCES Cuda/CudaFailureTest.cpp Harness.cpp
  LIBRARIES BallastCheckpoint BallastRuntime BallastCudaDouble)
target_compile_definitions(BallastCudaFailureTests PRIVATE
  BALLAST_CUDA_DOUBLE="$<TARGET_FILE:BallastCudaDouble>")

# This one is C, and uses the library itself.
add_executable(BallastEmbedTest API/EmbedTest.c)
set_target_properties(BallastEmbedTest PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test)
target_link_libraries(BallastEmbedTest PRIVATE BallastRuntime)
add_test(NAME BallastEmbedTest COMMAND BallastEmbedTest)
add_dependencies(check-ballast BallastEmbedTest)

# Apart from the rest, so that ThreadSanitizer's build is small.
ballast_unit_test(BallastConcurrencyTests
  SOURCES Batch/BatchTest.cpp Store/ConcurrencyTest.cpp Harness.cpp
  LIBRARIES BallastRuntimeObjects BallastCudaDouble)
# BatchTest.cpp counts calls of operator new and aligned_alloc.
target_link_options(BallastConcurrencyTests PRIVATE LINKER:--wrap=_Znwm,--wrap=aligned_alloc)
target_compile_definitions(BallastConcurrencyTests PRIVATE
  BALLAST_CUDA_DOUBLE="$<TARGET_FILE:BallastCudaDouble>")
