add_subdirectory(ballast-checkpoint)
