find_package(Threads REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
find_package(ZLIB REQUIRED)
# libzip's CMake package refuses to load without its command-line tools.
find_library(BALLAST_LIBZIP zip REQUIRED)

add_library(BallastCheckpoint STATIC
  Adapt.cpp
  Alarm.cpp
  Annotations.cpp
  Assemble.cpp
  Checkpoint.cpp
  Checksums.cpp
  Compound.cpp
  Crc.cpp
  Decimal.cpp
  Destination.cpp
  Escape.cpp
  File.cpp
  FileLock.cpp
  FloatFormat.cpp
  Folder.cpp
  HostTensor.cpp
  Index.cpp
  Inflate.cpp
  JointFile.cpp
  Json.cpp
  JsonTensor.cpp
  KeyList.cpp
  Leftovers.cpp
  Listing.cpp
  Load.cpp
  LoadReport.cpp
  Mapping.cpp
  Match.cpp
  NpyHeader.cpp
  NpyTensor.cpp
  NumpyArray.cpp
  Open.cpp
  Part.cpp
  Replacement.cpp
  SafetensorsHeader.cpp
  SafetensorsReader.cpp
  Save.cpp
  ScalarText.cpp
  Scales.cpp
  StoredTensor.cpp
  Strides.cpp
  Team.cpp
  TensorInput.cpp
  TensorOutput.cpp
  Terminal.cpp
  Ties.cpp
  Torch/Allowlist.cpp
  Torch/Compounds.cpp
  Torch/Entries.cpp
  Torch/LegacyReader.cpp
  Torch/Pickle.cpp
  Torch/PlainData.cpp
  Torch/Rebuilder.cpp
  Write.cpp
  ZipArchive.cpp
  ZipReader.cpp)
target_link_libraries(BallastCheckpoint
  PUBLIC BallastRuntime Threads::Threads
  PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json> ZLIB::ZLIB ${BALLAST_LIBZIP})
ballast_precompile(BallastCheckpoint ${BALLAST_STANDARD_HEADERS})
target_compile_options(BallastCheckpoint PRIVATE ${BALLAST_FUZZ_COVERAGE})
