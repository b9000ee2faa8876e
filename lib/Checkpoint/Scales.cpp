//===- Scales.cpp - Quantized weights that are plain tensors --------------===//
//
// Most quantizers save a weight as narrow numbers, and its scale as another
// tensor. Only the names connect the two. The scale is named after the weight,
// as in `weight_scale_inv` and `weight.absmax`, or is in the same module, as in
// `scales`, `scale_weight` and `SCB`.
//
// Whether a scale multiplies or divides, and which block it applies to, is not
// in the file. So Ballast never applies one, and only keeps casts from losing
// it.
//
//===----------------------------------------------------------------------===//

#include "Scales.h"

#include "ElementKind.h"

#include <algorithm>
#include <cctype>

using namespace ballast;

static bool hasAnyWord(std::string_view name,
                       std::initializer_list<const char *> words) {
  std::string lower;
  for (unsigned char letter : name)
    lower += static_cast<char>(std::tolower(letter));
  return std::ranges::any_of(words, [&](const char *word) {
    return lower.find(word) != std::string::npos;
  });
}

static bool namesScale(std::string_view name) {
  return hasAnyWord(name, {"scale", "scb", "absmax", "quant_state"});
}

/// With its dot.
static std::string_view moduleOf(std::string_view name) {
  return name.substr(0, name.rfind('.') + 1);
}

/// Whether it may scale the other tensors of its module, and not what flows
/// through the module.
static bool scalesModule(std::string_view name) {
  std::string own = "." + std::string(name.substr(moduleOf(name).size()));
  return namesScale(own) &&
         !hasAnyWord(own, {"input", "output", ".act", "logit", "loss", "grad",
                           ".k_", ".v_", ".kv_"});
}

static bool isByte(const StoredTensor &tensor) {
  return tensor.data.element != BallastElementBool &&
         ballastElementBytes(tensor.data.element) == 1;
}

void ballast::findScales(Checkpoint &checkpoint) {
  auto mayBeQuantized = [](const StoredTensor &tensor) {
    return tensor.scales.empty() &&
           (isByte(tensor) || isInteger(tensor.data.element));
  };
  if (std::ranges::none_of(checkpoint.tensors, mayBeQuantized))
    return;
  std::vector<std::string_view> scales;
  std::map<std::string_view, std::string_view> byModule;
  for (const StoredTensor &tensor : checkpoint.tensors) {
    if (!namesScale(tensor.name))
      continue;
    scales.push_back(tensor.name);
    if (scalesModule(tensor.name))
      byModule.emplace(moduleOf(tensor.name), tensor.name);
  }

  for (StoredTensor &tensor : checkpoint.tensors) {
    if (!mayBeQuantized(tensor))
      continue;
    for (const std::string &start : {tensor.name + ".", tensor.name + "_"})
      for (auto scale = std::ranges::lower_bound(scales, start);
           scale != scales.end() && scale->starts_with(start); ++scale)
        if (namesScale(scale->substr(start.size())))
          tensor.scales.emplace_back(*scale);
    if (auto scale = byModule.find(moduleOf(tensor.name));
        tensor.scales.empty() && isByte(tensor) && scale != byModule.end() &&
        !scalesModule(tensor.name))
      tensor.scales.emplace_back(scale->second);
  }
}
