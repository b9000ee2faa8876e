add_executable(ballast-opt Main.cpp)
target_link_libraries(ballast-opt PRIVATE BallastExecution)
