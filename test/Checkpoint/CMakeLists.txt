find_package(ZLIB REQUIRED)

ballast_unit_test(BallastCheckpointTests
  SOURCES
    Formats/ChecksumsTest.cpp
    Formats/DistributedTest.cpp
    Load/LoadTest.cpp
    Ranks/RanksTest.cpp
    Formats/SafetensorsReaderTest.cpp
    Save/SaveTest.cpp
    Save/TagDeltasTest.cpp
    Formats/TorchFilesTest.cpp
  LIBRARIES BallastCommandLine ZLIB::ZLIB)
ballast_precompile(BallastCheckpointTests ${BALLAST_STANDARD_HEADERS} <gmock/gmock.h>)
target_compile_definitions(BallastCheckpointTests PRIVATE
  BALLAST_TORCH_FILES="${CMAKE_CURRENT_SOURCE_DIR}/Inputs/torch")

# Other builds do not compile it, but the linter finds it there.
add_library(BallastFuzzTargets OBJECT EXCLUDE_FROM_ALL Fuzz/Targets.cpp)
if(BALLAST_FUZZ_COVERAGE)
  add_executable(ballast-fuzz)
  set_target_properties(ballast-fuzz PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test)
  target_link_libraries(ballast-fuzz PRIVATE BallastFuzzTargets BallastCheckpoint)
  target_link_options(ballast-fuzz PRIVATE -fsanitize=fuzzer)
  add_dependencies(ballast-fuzz ballast-checkpoint)
  add_test(NAME fuzz COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/Fuzz/run ${PROJECT_BINARY_DIR})
  add_dependencies(check-ballast ballast-fuzz)
else()
  ballast_skip_tests("the fuzzers" "needs the build of 'tools/quickstart sanitize'")
endif()
