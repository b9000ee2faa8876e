//===- Plugin.cpp - Ballast for a stock mlir-opt --------------------------===//

#include "ballast/IR/Dialect.h"
#include "ballast/Pipelines/Pipelines.h"

#include "mlir/Tools/Plugins/DialectPlugin.h"
#include "mlir/Tools/Plugins/PassPlugin.h"

extern "C" mlir::DialectPluginLibraryInfo mlirGetDialectPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "Ballast", BALLAST_VERSION,
          [](mlir::DialectRegistry *registry) {
            registry->insert<ballast::BallastDialect>();
          }};
}

extern "C" mlir::PassPluginLibraryInfo mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "Ballast", BALLAST_VERSION,
          ballast::registerPasses};
}
