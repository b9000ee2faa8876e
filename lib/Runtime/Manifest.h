//===- Manifest.h - What a compiled module declares -------------*- C++ -*-===//

#ifndef BALLAST_LIB_RUNTIME_MANIFEST_H
#define BALLAST_LIB_RUNTIME_MANIFEST_H

#include "Type.h"
#include "ballast/Runtime/Store.h"

#include <optional>
#include <string_view>

namespace ballast::runtime {

/// A range of the module's initial values. One element stands for a splat.
struct InitialValue {
  int64_t offset = 0;
  int64_t bytes = 0;
  Shape shape;
};

struct ParameterDeclaration {
  /// The canonical name, then the aliases.
  std::vector<std::string> names;
  Type type;
  bool trainable = true;
  std::optional<InitialValue> initial;
  /// Its bucket, and its place among the members of all; the last if in none.
  size_t bucket = SIZE_MAX, rank = SIZE_MAX;
};

struct TagDeclaration {
  std::string name;
  /// Indices of the manifest's parameters.
  std::vector<size_t> covers;
  bool verifyOnly = false;
  BallastPlace place = BallastPlaceHost;
};

enum class ValueKind : uint8_t { Tensor, Scalar, Reference };

struct ValueDeclaration {
  ValueKind kind;
  Type type;
};

struct EntryDeclaration {
  std::string name;
  std::vector<ValueDeclaration> arguments;
  std::vector<ValueDeclaration> results;
};

struct Manifest {
  /// Fails unless the text is consistent in itself: names are unique, indices
  /// are in range and initial values fit their parameters.
  static Manifest parse(std::string_view text);

  bool forCuda = false;
  std::vector<ParameterDeclaration> parameters;
  std::vector<TagDeclaration> tags;
  std::vector<EntryDeclaration> entries;
};

} // namespace ballast::runtime

#endif // BALLAST_LIB_RUNTIME_MANIFEST_H
