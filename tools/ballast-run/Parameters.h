//===- Parameters.h - A store's parameters in files -------------*- C++ -*-===//

#ifndef BALLAST_TOOLS_BALLAST_RUN_PARAMETERS_H
#define BALLAST_TOOLS_BALLAST_RUN_PARAMETERS_H

#include "ballast/Checkpoint/Safetensors.h"
#include "ballast/Runtime/Store.h"

namespace ballast {

std::vector<BallastParameterInfo> listParameters(BallastStore *store);

/// Gives each parameter the file's tensor of its name or of an alias. Returns
/// the names of the tensors that no parameter took.
Result<std::vector<std::string>> loadParameters(BallastStore *store,
                                                const SafetensorsFile &file);

/// Writes every parameter under its canonical name.
Result<> saveParameters(BallastStore *store, const std::string &path);

} // namespace ballast

#endif // BALLAST_TOOLS_BALLAST_RUN_PARAMETERS_H
