add_executable(ballast-checkpoint ballast-checkpoint.cpp)
target_link_libraries(ballast-checkpoint PRIVATE BallastCheckpoint)
