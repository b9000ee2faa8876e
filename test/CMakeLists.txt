find_package(GTest REQUIRED)

add_custom_target(check-ballast
  COMMAND ${CMAKE_CTEST_COMMAND} --output-on-failure --no-tests=error
  WORKING_DIRECTORY ${PROJECT_BINARY_DIR}
  USES_TERMINAL)

# ballast_unit_test(NAME SOURCES file... LIBRARIES target...)
function(ballast_unit_test name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LIBRARIES" ${ARGN})
  add_executable(${name} ${ARG_SOURCES})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test)
  target_link_libraries(${name} PRIVATE ${ARG_LIBRARIES} GTest::gmock GTest::gtest_main)
  add_test(NAME ${name} COMMAND ${name} --gtest_brief=1)
  add_dependencies(check-ballast ${name})
endfunction()

add_subdirectory(Runtime)
add_subdirectory(Checkpoint)
