//===- Parameters.h - The parameters of a store -----------------*- C++ -*-===//

#ifndef BALLAST_LIB_RUNTIME_PARAMETERS_H
#define BALLAST_LIB_RUNTIME_PARAMETERS_H

#include "Arena.h"
#include "Manifest.h"
#include "Reference.h"
#include "Versions.h"

#include <deque>
#include <map>
#include <unordered_map>

namespace ballast::runtime {

struct Parameter {
  enum class State : uint8_t {
    /// The storage is a placeholder.
    Missing,
    /// An initial value that no call or tag has seen. A value of another
    /// dynamic shape may still replace it.
    Initial,
    Valid,
    /// A restore or a write has begun and not finished.
    Torn,
    /// Its memory was given back. What it has now, if any, holds nothing.
    Released,
  };

  bool isReadable() const {
    return state == State::Initial || state == State::Valid;
  }

  /// Fails unless the parameter has a whole value.
  void require() const;
  /// From now on the shape is fixed.
  void markSeen() {
    if (state == State::Initial)
      state = State::Valid;
  }

  std::byte *data() const { return whole.storage->data; }
  int64_t bytes() const { return whole.storage->bytes; }
  const Shape &shape() const { return whole.view.shape(); }

  /// Counts in order of declaration.
  size_t id = 0;
  std::string name;
  /// These point at keys of the store's index of names.
  std::vector<const char *> aliases;
  Type type;
  /// That of the last value, which may differ in sign from a signless type's.
  BallastElement element = BallastElementF32;

  // A tag op reads these for every parameter, so they are side by side.
  bool trainable = true;
  /// Whether its memory is the embedder's, who does not report writes to it.
  bool isUnwatched = false;
  State state = State::Missing;
  Versions versions;
  BallastRef whole;
};

class Parameters {
public:
  explicit Parameters(Device &device)
      : device(device), arena(device.memory()) {}

  /// For each declaration, the parameter that already has one of its names, or
  /// null. Fails on a conflict.
  std::vector<Parameter *>
  match(std::span<const ParameterDeclaration> declarations) const;
  /// Creates the parameters that `matches` lacks and enters them there, then
  /// gives initial values to those that have no value.
  void declare(std::span<const ParameterDeclaration> declarations,
               const std::byte *initialValues, std::span<Parameter *> matches);

  size_t count() const { return parameters.size(); }
  Parameter &find(std::string_view name) const;
  std::span<Parameter *const> inOrderOfName() const { return sorted; }
  /// A parameter whose storage overlaps the range, or null.
  const Parameter *overlapping(const void *data, int64_t bytes) const;

  void write(Parameter &parameter, const BallastTensor &value);

  /// Makes `value`, which is in the device's memory, the parameter's storage.
  void bind(Parameter &parameter, const BallastTensor &value, bool watched);
  /// Takes each parameter whose writes nobody reports to have changed.
  void distrustUnwatched() noexcept;
  /// Takes each trainable parameter to have changed.
  void markTrained() noexcept;

  /// Gives back the memory of each owned parameter that has a value.
  void release() noexcept;
  /// Gives memory to those of `wanted` that have none.
  void reclaim(std::span<Parameter *const> wanted);

  /// For two owned storages of one size. Either may be a variable's.
  void exchangeBuffers(Storage &first, Storage &second) noexcept;
  /// Gives back the blocks that variables took from parameters and died with.
  void releaseVacated() noexcept;

private:
  void create(std::span<const ParameterDeclaration> declarations,
              std::span<const size_t> indices, std::span<Parameter *> matches);
  /// Fails unless the parameter may take `value`.
  static void checkValue(const Parameter &parameter,
                         const BallastTensor &value);
  const Parameter *findBound(const void *data, int64_t bytes) const;
  /// Returns the old storage if it had to be replaced.
  std::shared_ptr<Storage> resize(Parameter &parameter, Sizes shape);
  void initialize(Parameter &parameter, const InitialValue &initial,
                  const std::byte *initialValues);

  Device &device;
  Arena arena;
  /// Whether a parameter has ever taken a buffer from outside the arena.
  bool scattered = false;
  /// Whether a variable has taken a block since `releaseVacated`.
  bool vacated = false;
  std::deque<Parameter> parameters;
  std::vector<Parameter *> sorted;
  /// The parameters in the embedder's memory that are not empty, by address.
  std::map<const void *, Parameter *> bound;
  bool anyUnwatched = false, anyReleased = false;
  struct NameHash : std::hash<std::string_view> {
    using is_transparent = void; // NOLINT(readability-identifier-naming)
  };
  std::unordered_map<std::string, Parameter *, NameHash, std::equal_to<>>
      byName;
};

} // namespace ballast::runtime

#endif // BALLAST_LIB_RUNTIME_PARAMETERS_H
