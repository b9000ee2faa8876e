add_executable(ballast-opt Main.cpp)
target_link_libraries(ballast-opt PRIVATE BallastExecution)
ballast_link_mlir(ballast-opt PRIVATE MLIROptLib MLIRRegisterAllPasses)
