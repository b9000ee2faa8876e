ballast_unit_test(BallastAnalysisTests
  SOURCES InplaceMapTest.cpp
  LIBRARIES BallastAnalysis)
