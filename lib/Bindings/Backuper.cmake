# The backuper uses the runtime's host copy, hashes and memory, which the shared library hides.
# From an archive the linker takes only those objects.
add_library(BallastRuntimeArchive STATIC EXCLUDE_FROM_ALL)
target_link_libraries(BallastRuntimeArchive PRIVATE BallastRuntimeObjects)

ballast_extension(_backuper SOURCES BackuperModule.cpp LIBRARIES BallastRuntimeArchive)
target_link_options(_backuper PRIVATE LINKER:--exclude-libs,ALL)
