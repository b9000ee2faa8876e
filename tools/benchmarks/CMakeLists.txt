set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/benchmarks)

add_executable(ballast-measure-load MeasureLoad.cpp)
target_link_libraries(ballast-measure-load PRIVATE BallastCheckpoint)

if(BALLAST_BUILD_COMPILER)
  add_executable(ballast-measure-pass MeasurePass.cpp)
  target_link_libraries(ballast-measure-pass PRIVATE BallastPipelines)
endif()
