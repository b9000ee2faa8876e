add_library(BallastPlugin MODULE Plugin.cpp)
set_target_properties(BallastPlugin PROPERTIES PREFIX "" EXPORT_NAME Plugin)
target_compile_definitions(BallastPlugin PRIVATE BALLAST_VERSION="${PROJECT_VERSION}")
target_link_libraries(BallastPlugin PRIVATE BallastPipelines)
