# Finds MLIR, and then pretends that it differs by each NAME=VALUE in OVERRIDE.
find_package(MLIR REQUIRED CONFIG HINTS /usr/lib/llvm-22/lib/cmake/mlir)
foreach(setting ${OVERRIDE})
  string(REGEX MATCH "([^=]*)=(.*)" setting ${setting})
  set(${CMAKE_MATCH_1} "${CMAKE_MATCH_2}")
endforeach()
