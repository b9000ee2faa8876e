add_executable(ballast-run Checkpoints.cpp Main.cpp Report.cpp)
target_link_libraries(ballast-run PRIVATE BallastExecution)
