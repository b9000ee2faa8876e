# The tests build the examples outside the tree. These targets are for the linter.
set(examples ${PROJECT_SOURCE_DIR}/docs/examples)
add_subdirectory(${examples}/compiler compiler EXCLUDE_FROM_ALL)
add_library(BallastExamples OBJECT EXCLUDE_FROM_ALL
  ${examples}/compile.c ${examples}/kernel/Main.c ${examples}/store.c Inputs/user/Count.cpp)
