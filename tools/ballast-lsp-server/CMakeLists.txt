add_executable(ballast-lsp-server Main.cpp)
target_link_libraries(ballast-lsp-server PRIVATE BallastPipelines)
ballast_link_mlir(ballast-lsp-server PRIVATE MLIRLspServerLib)
