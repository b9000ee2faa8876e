//===- Main.cpp - mlir-lsp-server with Ballast built in -------------------===//

#include "ballast/Pipelines/Pipelines.h"

#include "mlir/IR/DialectRegistry.h"
#include "mlir/Tools/mlir-lsp-server/MlirLspServerMain.h"

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  ballast::registerDialects(registry);
  return failed(mlir::MlirLspServerMain(argc, argv, registry));
}
