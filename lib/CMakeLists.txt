# Gives BallastNAME its headers, and the name Ballast::NAME here and in the installed package.
function(ballast_public_library target)
  string(REGEX REPLACE "^Ballast" "" name ${target})
  add_library(Ballast::${name} ALIAS ${target})
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
  target_include_directories(${target} INTERFACE
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
    $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
endfunction()

# For the TableGen of a parent project, as the installed package has it.
set(Ballast_INCLUDE_DIRS ${PROJECT_SOURCE_DIR}/include CACHE INTERNAL "")

add_subdirectory(Runtime)
add_subdirectory(Checkpoint)
set_target_properties(BallastRuntimeObjects BallastCheckpoint PROPERTIES
  UNITY_BUILD ${BALLAST_UNITY_BUILD} UNITY_BUILD_BATCH_SIZE 20)
ballast_public_library(BallastRuntime)
ballast_public_library(BallastCheckpoint)
target_compile_features(BallastCheckpoint INTERFACE cxx_std_20)

if(BALLAST_BUILD_MPI)
  find_package(MPI 3.0 COMPONENTS C)
endif()
if(BALLAST_BUILD_MPI AND MPI_C_FOUND)
  add_subdirectory(Mpi)
  ballast_public_library(BallastMpi)
endif()

if(NOT BALLAST_BUILD_COMPILER)
  return()
endif()

# ballast_layer(NAME SOURCES file... USES target... MLIR library...)
# A layer links only those below it.
function(ballast_layer name)
  cmake_parse_arguments(ARG "" "" "SOURCES;USES;MLIR" ${ARGN})
  add_library(${name} STATIC ${ARG_SOURCES})
  ballast_public_library(${name})
  target_compile_features(${name} INTERFACE cxx_std_20)
  foreach(folder ${PROJECT_BINARY_DIR}/include ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS})
    target_include_directories(${name} SYSTEM INTERFACE $<BUILD_INTERFACE:${folder}>)
  endforeach()
  target_link_libraries(${name} PUBLIC ${ARG_USES})
  ballast_link_mlir(${name} PUBLIC ${ARG_MLIR})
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
add_subdirectory(CAPI)
