ballast_unit_test(BallastTransformsTests
  SOURCES ParameterRecorderTest.cpp UnknownDialectTest.cpp
  LIBRARIES BallastTransforms)
