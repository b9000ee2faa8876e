add_executable(ballast-run Main.cpp Parameters.cpp Report.cpp)
target_link_libraries(ballast-run PRIVATE BallastExecution)
