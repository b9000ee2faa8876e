ballast_layer(BallastIR SOURCES Declarations.cpp Dialect.cpp Tables.cpp Views.cpp)
