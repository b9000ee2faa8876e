find_package(nlohmann_json 3.11 REQUIRED)

add_library(BallastCheckpoint STATIC
  AtomicFile.cpp
  Decimal.cpp
  Escape.cpp
  File.cpp
  FloatFormat.cpp
  HostTensor.cpp
  JsonTensor.cpp
  MappedFile.cpp
  NpyHeader.cpp
  NpyTensor.cpp
  SafetensorsHeader.cpp
  SafetensorsReader.cpp
  SafetensorsWriter.cpp
  ScalarText.cpp
  TensorInput.cpp
  TensorOutput.cpp)
target_link_libraries(BallastCheckpoint
  PUBLIC BallastRuntime
  PRIVATE nlohmann_json::nlohmann_json)
