add_subdirectory(Runtime)
add_subdirectory(Checkpoint)

if(NOT BALLAST_BUILD_COMPILER)
  return()
endif()

# ballast_layer(NAME SOURCES file... USES target...)
# A layer links only those below it. MLIR comes from its shared library, which
# is what lets the plugin share type ids with a stock mlir-opt.
function(ballast_layer name)
  cmake_parse_arguments(ARG "" "" "SOURCES;USES" ${ARGN})
  add_library(${name} STATIC ${ARG_SOURCES})
  target_link_libraries(${name} PUBLIC ${ARG_USES} MLIR LLVM)
  add_dependencies(${name} BallastGeneratedHeaders)
  if(name STREQUAL BallastIR)
    ballast_precompile(${name} ${BALLAST_MLIR_HEADERS})
  else()
    ballast_reuse_precompiled(${name} BallastIR)
  endif()
endfunction()

add_subdirectory(IR)
add_subdirectory(Analysis)
add_subdirectory(Transforms)
add_subdirectory(Conversion)
add_subdirectory(Pipelines)
add_subdirectory(Execution)
