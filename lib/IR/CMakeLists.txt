ballast_layer(BallastIR SOURCES Declarations.cpp Dialect.cpp Views.cpp)
