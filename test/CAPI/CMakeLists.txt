ballast_unit_test(BallastCompilerTests SOURCES CompilerTest.cpp LIBRARIES BallastCompiler)
target_compile_definitions(BallastCompilerTests PRIVATE BALLAST_CC="${CMAKE_C_COMPILER}")

# This one is C.
add_executable(BallastKernelTest KernelTest.c)
set_target_properties(BallastKernelTest PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test)
target_link_libraries(BallastKernelTest PRIVATE BallastCompiler BallastRuntime)
add_test(NAME BallastKernelTest COMMAND BallastKernelTest)
add_dependencies(check-ballast BallastKernelTest)
