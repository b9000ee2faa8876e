//===- Parameters.cpp - A store's parameters in files ---------------------===//

#include "Parameters.h"

#include "ballast/Checkpoint/Escape.h"
#include "ballast/Execution/Executable.h"

#include <cstring>
#include <map>

using namespace ballast;

std::vector<BallastParameterInfo> ballast::listParameters(BallastStore *store) {
  std::vector<BallastParameterInfo> parameters;
  for (int64_t index : llvm::seq(ballastStoreParameterCount(store)))
    parameters.push_back(ballastStoreParameter(store, index));
  return parameters;
}

static bool areEqual(const BallastTensor &lhs, const BallastTensor &rhs) {
  return lhs.element == rhs.element &&
         std::ranges::equal(shapeOf(lhs), shapeOf(rhs)) &&
         (byteSize(lhs) == 0 ||
          std::memcmp(lhs.data, rhs.data, byteSize(lhs)) == 0);
}

Result<std::vector<std::string>>
ballast::loadParameters(BallastStore *store, const SafetensorsFile &file) {
  std::map<std::string, std::string> canonical;
  for (const BallastParameterInfo &parameter : listParameters(store)) {
    canonical[parameter.name] = parameter.name;
    for (const char *alias : std::span(parameter.aliases, parameter.aliasCount))
      canonical[alias] = parameter.name;
  }

  std::vector<std::string> unused;
  std::map<std::string, const NamedTensor *> taken;
  for (const NamedTensor &entry : file.tensors()) {
    auto parameter = canonical.find(entry.name);
    if (parameter == canonical.end()) {
      unused.push_back(entry.name);
      continue;
    }
    auto [first, isNew] = taken.try_emplace(parameter->second, &entry);
    if (!isNew && !areEqual(first->second->tensor, entry.tensor))
      return Failure{quoteText(first->second->name) + " and " +
                     quoteText(entry.name) +
                     " are one parameter, but have different values"};
    if (!isNew)
      continue;
    if (Result<> written = asResult(
            ballastStoreWrite(store, entry.name.c_str(), &entry.tensor));
        !written)
      return written.failure();
  }
  return unused;
}

Result<> ballast::saveParameters(BallastStore *store, const std::string &path) {
  auto read = [&](const std::string &name) -> Result<BallastTensor> {
    BallastTensor value{};
    if (Result<> found =
            asResult(ballastStoreRead(store, name.c_str(), &value));
        !found)
      return found.failure();
    return value;
  };
  std::vector<TensorDescription> tensors;
  for (const BallastParameterInfo &parameter : listParameters(store)) {
    if (!parameter.hasValue)
      return Failure{"cannot save parameter " + quoteText(parameter.name) +
                     ", which has no value"};
    tensors.push_back({parameter.name,
                       parameter.element,
                       {parameter.shape, parameter.shape + parameter.rank}});
  }
  return writeSafetensors(path, tensors, read);
}
