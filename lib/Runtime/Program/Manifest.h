//===- Manifest.h - What a compiled module declares -------------*- C++ -*-===//
//
// The compiler describes a module's parameters, tags and entry functions in a
// JSON string, the symbol `ballast_manifest`. These structs are that string
// once it is parsed. `ballastStoreDeclare` fills the same structs from C.
//
//===----------------------------------------------------------------------===//

#ifndef BALLAST_LIB_RUNTIME_PROGRAM_MANIFEST_H
#define BALLAST_LIB_RUNTIME_PROGRAM_MANIFEST_H

#include "Runtime/Keys/Keys.h"
#include "Runtime/Ranks/Redistribute.h"

#include <optional>
#include <string_view>

namespace ballast::runtime {

/// A range of bytes in the module's `ballast_initial_values`. A range of one
/// element stands for that element repeated.
struct InitialValue {
  int64_t offset = 0;
  int64_t bytes = 0;
  Shape shape;
};

/// A `BallastViewInfo` that owns its lists.
struct NamedView {
  bool operator==(const NamedView &) const = default;

  std::string name;
  Shape shape;
  int64_t offset = 0;
  Shape strides;
};

/// A `BallastCompoundInfo` that owns its lists: the sparse or quantized
/// parameter that a dense parameter is a part of.
struct Compound {
  bool operator==(const Compound &) const = default;

  std::string name, layout;
  Shape shape;
  int32_t axis = -1;
  bool isCoalesced = false;
};

struct ParameterDeclaration {
  /// The size of one row of a keyed table.
  int64_t rowBytes() const {
    return countBytes(type.elementBytes(), Sizes(type.shape).subspan(1));
  }
  /// Fails unless the type, the keys, the initial value and the fill suit each
  /// other. `hasFill` says whether a fill was declared, which `fill` cannot
  /// show if the declared fill has 0 bytes.
  void checkTable(bool hasFill) const;

  /// The canonical name, then the aliases.
  std::vector<std::string> names;
  Type type;
  bool trainable = true;
  std::optional<InitialValue> initial;
  /// The initial keys of a table; null for any other parameter.
  std::shared_ptr<const Keys> keys;
  /// The value of a table's new rows: one element, one row, or empty for zeros.
  InitialValue fill;
  std::vector<NamedView> views;
  std::optional<Compound> compound;
  /// For a sharded parameter, the whole tensor. `type` is then this rank's
  /// share.
  std::optional<Sharded> sharded;
  /// Where the parameter is declared, or empty if that is unknown.
  std::string location;
  /// The members of a bucket are allocated together, so that their copies can
  /// merge. `layoutOrder` numbers the members of all buckets in order. A
  /// parameter in no bucket has the greatest values, and so comes last.
  size_t bucket = SIZE_MAX, layoutOrder = SIZE_MAX;
};

struct TagDeclaration {
  std::string name;
  /// Indices of the manifest's parameters.
  std::vector<size_t> covers;
  bool verifyOnly = false;
  /// Whether the reference lowering declares it. The manifest spells this
  /// "plain".
  bool isReference = false;
  BallastPlace place = BallastPlaceHost;
};

enum class ValueKind : uint8_t { Tensor, Scalar, Ref };

struct ValueDeclaration {
  ValueKind kind;
  Type type;
};

/// The signature of a public function.
struct EntryDeclaration {
  /// "argument 2 of 'step'", for messages.
  Subject argument(size_t index) const;

  std::string name;
  std::vector<ValueDeclaration> arguments;
  std::vector<ValueDeclaration> results;
  std::string location;
};

/// A kernel's name, with the types of a `ballast.invoke` of it.
struct InvocationDeclaration {
  std::string kernel;
  /// `results` are those that the kernel allocates.
  std::vector<ValueDeclaration> inputs, outputs, results;
};

struct Manifest {
  /// Fails unless the text is consistent in itself: names are unique, indices
  /// are in range and initial values fit their parameters.
  static Manifest parse(std::string_view text);
  /// Fails if two parameters, aliases or views share a name, or two tags, or
  /// two entries.
  void checkUniqueNames() const;
  /// Fails unless the module and its sharded parameters suit a store that is
  /// `ranks.rank` of `ranks.count`.
  void checkRanks(const BallastRanks &ranks) const;

  bool forCuda = false;
  /// The rank that the module is partitioned for. A count of 0 suits any rank.
  int64_t rank = 0, rankCount = 0;
  std::vector<ParameterDeclaration> parameters;
  std::vector<TagDeclaration> tags;
  std::vector<EntryDeclaration> entries;
  std::vector<InvocationDeclaration> invocations;
};

} // namespace ballast::runtime

#endif // BALLAST_LIB_RUNTIME_PROGRAM_MANIFEST_H
