add_executable(ballast-measure-pass MeasurePass.cpp)
target_link_libraries(ballast-measure-pass PRIVATE BallastPipelines)
set_target_properties(ballast-measure-pass PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/benchmarks)
