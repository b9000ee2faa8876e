find_package(Threads REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

include(HashKernel.cmake)
ballast_compile_hash_kernel(${CMAKE_CURRENT_BINARY_DIR})

# Objects of their own, so that unit tests can reach what the library hides.
add_library(BallastRuntimeObjects OBJECT
  Access.cpp
  Arena.cpp
  Arguments.cpp
  Backup.cpp
  BatchTree.cpp
  BufferCache.cpp
  Call.cpp
  Cast.cpp
  Compiled.cpp
  CpuLimit.cpp
  Cuda.cpp
  CudaBatch.cpp
  CudaDevice.cpp
  CudaHasher.cpp
  CudaLane.cpp
  CudaModules.cpp
  CudaRuntime.cpp
  DLPackExport.cpp
  DLPackImport.cpp
  Declare.cpp
  DiskMemory.cpp
  Entries.cpp
  Error.cpp
  Gather.cpp
  Hash.cpp
  Hooks.cpp
  HostDevice.cpp
  Key.cpp
  KeyLookup.cpp
  Keys.cpp
  Load.cpp
  Manifest.cpp
  Memory.cpp
  MemoryReport.cpp
  MovedRanges.cpp
  Mover.cpp
  Merge.cpp
  Observer.cpp
  Parameters.cpp
  PlainTags.cpp
  Program.cpp
  Ranks.cpp
  Redistribute.cpp
  Reference.cpp
  Revision.cpp
  Sharing.cpp
  Snapshot.cpp
  SourceReader.cpp
  Staging.cpp
  Store.cpp
  StoreDeclare.cpp
  StoreTags.cpp
  StreamingCopy.cpp
  Swap.cpp
  Table.cpp
  TagOp.cpp
  Tags.cpp
  Tensor.cpp
  ThreadPool.cpp
  Trace.cpp
  Type.cpp
  Versions.cpp
  View.cpp
  ViewLayout.cpp)
set_target_properties(BallastRuntimeObjects PROPERTIES
  CXX_VISIBILITY_PRESET hidden
  VISIBILITY_INLINES_HIDDEN ON)
ballast_precompile(BallastRuntimeObjects ${BALLAST_STANDARD_HEADERS})
target_include_directories(BallastRuntimeObjects SYSTEM PUBLIC ${XXHASH_INCLUDE_DIR})
set_source_files_properties(CudaHasher.cpp PROPERTIES
  INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})
set_source_files_properties(Key.cpp Keys.cpp PROPERTIES
  COMPILE_OPTIONS "${BALLAST_FUZZ_COVERAGE}" SKIP_PRECOMPILE_HEADERS ON)
target_link_libraries(BallastRuntimeObjects
  PUBLIC Threads::Threads ${CMAKE_DL_LIBS}
  PRIVATE nlohmann_json::nlohmann_json)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_sources(BallastRuntimeObjects PRIVATE HashAvx2.cpp)
  set_source_files_properties(HashAvx2.cpp PROPERTIES
    COMPILE_OPTIONS -mavx2 SKIP_PRECOMPILE_HEADERS ON)
endif()

add_library(BallastRuntime SHARED)
target_link_libraries(BallastRuntime PRIVATE BallastRuntimeObjects)
# The standard library's templates ignore the visibility preset.
target_link_options(BallastRuntime PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/Exports.map)
set_target_properties(BallastRuntime PROPERTIES
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/Exports.map)
