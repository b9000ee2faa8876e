ballast_unit_test(BallastTransformsTests
  SOURCES ParameterRecorderTest.cpp
  LIBRARIES BallastTransforms)
