ballast_unit_test(BallastCheckpointTests
  SOURCES
    CommandLineTest.cpp
    JsonTensorTest.cpp
    LoadTest.cpp
    NpyTensorTest.cpp
    SafetensorsReaderTest.cpp
    SaveTest.cpp
  LIBRARIES BallastCheckpoint)
add_dependencies(BallastCheckpointTests ballast-checkpoint)
target_compile_definitions(BallastCheckpointTests PRIVATE
  BALLAST_CHECKPOINT_TOOL="$<TARGET_FILE:ballast-checkpoint>")
