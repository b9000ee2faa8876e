# These need the packages that tools/requirements.txt lists, and skip what needs a compiler that is
# not built. pytest uses one core, so it runs as two tests, whose cost makes them start first.
file(GLOB others CONFIGURE_DEPENDS test_*.py)
set(frontend ${others})
list(FILTER frontend INCLUDE REGEX "/test_frontend[^/]*$")
list(REMOVE_ITEM others ${frontend})
foreach(half frontend others)
  add_test(NAME pytest-${half}
    COMMAND ${BALLAST_PYTHON} -m pytest --quiet
            --junit-xml=${BALLAST_TEST_REPORTS}/pytest-${half}.xml ${${half}}
    WORKING_DIRECTORY ${PROJECT_BINARY_DIR})
  set_tests_properties(pytest-${half} PROPERTIES COST 1000 ENVIRONMENT
    "PYTHONPATH=${PROJECT_BINARY_DIR}/python;BALLAST_CUDA_DOUBLE=$<TARGET_FILE:BallastCudaDouble>")
endforeach()
add_dependencies(check-ballast BallastCudaDouble BallastPython)
