find_package(Threads REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)

add_library(BallastCheckpoint STATIC
  Adapt.cpp
  Annotations.cpp
  Assemble.cpp
  Checkpoint.cpp
  Compound.cpp
  Decimal.cpp
  Escape.cpp
  File.cpp
  FloatFormat.cpp
  Folder.cpp
  HostTensor.cpp
  Index.cpp
  Json.cpp
  JsonTensor.cpp
  Load.cpp
  LoadReport.cpp
  MappedFile.cpp
  Match.cpp
  NpyHeader.cpp
  NpyTensor.cpp
  Open.cpp
  Replacement.cpp
  SafetensorsHeader.cpp
  SafetensorsReader.cpp
  Save.cpp
  ScalarText.cpp
  StoredTensor.cpp
  Strides.cpp
  TensorInput.cpp
  TensorOutput.cpp
  Terminal.cpp
  Write.cpp)
target_link_libraries(BallastCheckpoint
  PUBLIC BallastRuntime Threads::Threads
  PRIVATE nlohmann_json::nlohmann_json)
