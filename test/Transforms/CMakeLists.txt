ballast_unit_test(BallastTransformsTests
  SOURCES ForeignOpsTest.cpp ParameterRecorderTest.cpp UnknownDialectTest.cpp
  LIBRARIES BallastTransforms)
