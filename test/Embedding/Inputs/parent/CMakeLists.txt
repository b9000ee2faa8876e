cmake_minimum_required(VERSION 3.25)
project(Parent LANGUAGES C CXX)

include(../Override.cmake)
add_subdirectory(${BALLAST} ballast)

add_executable(compiler ${BALLAST}/tools/ballast-lsp-server/Main.cpp)
target_link_libraries(compiler PRIVATE Ballast::Pipelines)
