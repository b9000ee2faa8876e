cmake_minimum_required(VERSION 3.25)
project(User LANGUAGES C CXX)

if(OVERRIDE)
  include(../Override.cmake)
endif()
find_package(Ballast 0.1 REQUIRED COMPONENTS Checkpoint Compiler ${WANTED})

add_executable(compile ${EXAMPLES}/compile.c)
target_link_libraries(compile PRIVATE Ballast::Compiler)
add_executable(count Count.cpp)
target_link_libraries(count PRIVATE Ballast::Checkpoint)
