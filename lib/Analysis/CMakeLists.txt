ballast_layer(BallastAnalysis
  SOURCES InplaceMap.cpp ParameterEffects.cpp Roots.cpp
  USES BallastIR)
