//===- Parameters.h - The parameters of a store -----------------*- C++ -*-===//
//
// A `Parameter` is a named tensor, with its storage, its state and the versions
// of its chunks. `Parameters` owns them all and their memory. A parameter is
// never freed or moved, so a pointer to one is valid as long as the store.
// Everything here needs the store's lock.
//
//===----------------------------------------------------------------------===//

#ifndef BALLAST_LIB_RUNTIME_STORE_PARAMETERS_H
#define BALLAST_LIB_RUNTIME_STORE_PARAMETERS_H

#include "Runtime/API/Error.h"
#include "Runtime/Program/Manifest.h"
#include "Runtime/Tags/Entries.h"
#include "Runtime/View/Ref.h"
#include "Versions.h"

#include <deque>
#include <map>
#include <unordered_map>

struct BallastMappedFile;

namespace ballast::runtime {

/// The state that a parameter has only if it is a table.
struct KeyedRows {
  int64_t rowBytes() const { return std::ssize(fill); }

  std::shared_ptr<const Keys> keys;
  /// The value of a new row.
  std::vector<std::byte> fill;
  /// How many loads have given an existing key another row.
  uint64_t moves = 0;
  /// Whether a load has moved the table out of the embedder's memory, and the
  /// embedder has not bound it again since.
  bool isDisplaced = false;
};

struct Parameter {
  enum class State : uint8_t {
    /// The parameter has no value yet. Its storage is a placeholder, which has
    /// no memory and no versions until `reclaim` gives it some.
    Missing,
    /// The parameter has no live value, but a load into a tag has fixed its
    /// shape.
    Shaped,
    /// The parameter has an initial value that no call or tag has seen, so a
    /// value with other dynamic sizes may still replace it.
    Initial,
    Valid,
    /// A load, a restore or a write has begun and not finished.
    Torn,
    /// `release` or `unbind` has taken the parameter's memory away. Any memory
    /// that `reclaim` has allocated since holds no value.
    Released,
  };

  bool isReadable() const {
    return state == State::Initial || state == State::Valid;
  }

  bool hasFixedShape() const {
    return state != State::Missing && state != State::Initial;
  }
  /// Whether its memory is the embedder's.
  bool isBound() const {
    return !whole.storage->isOwned() && state != State::Released;
  }

  /// Whether it has no memory, neither the store's nor the embedder's.
  bool lacksMemory() const {
    // The state is tested first because that saves a cache miss.
    return !isReadable() && !data() && !isBound();
  }

  /// Fails unless the parameter has a whole value.
  void require() const;
  /// Fails unless the parameter may take `value`.
  void checkValue(const BallastTensor &value) const;
  /// Call this before overwriting the whole parameter. It is unreadable until
  /// the caller sets `state` to `Valid`.
  void beginWrite() noexcept;
  BallastParameterInfo describe() const;
  /// Notes that a call or a tag has seen the value, which fixes its shape.
  void markSeen() {
    if (state == State::Initial)
      state = State::Valid;
  }

  std::byte *data() const { return whole.storage->data; }
  int64_t bytes() const { return whole.storage->bytes; }
  const Shape &shape() const { return whole.view.shape(); }
  /// Returns a tensor with the parameter's element type and shape, whose data
  /// is at `copy`.
  BallastTensor tensorAt(void *copy) const {
    return {element, static_cast<int32_t>(shape().size()), shape().data(),
            copy};
  }
  Subject subject() const {
    return [this] { return "parameter " + quote(name); };
  }

  /// Numbers the parameters of a store from 0, in order of declaration.
  size_t id = 0;
  std::string name;
  /// The strings are owned by `Parameters::byName`.
  std::vector<const char *> aliases;
  Type type;
  /// The element type of the last value. If `type` is signless, the two may
  /// differ in sign.
  BallastElement element = BallastElementF32;

  // The members from here to `whole` are read in loops over all parameters, as
  // in a tag op, so they are adjacent to save cache misses.
  bool trainable = true;
  /// Whether the parameter is bound, and the embedder does not report its
  /// writes.
  bool isUnwatched = false;
  State state = State::Missing;
  Versions versions;
  /// Its values in the tuned tags.
  Holdings holdings;
  /// The storage, and a view of all of it.
  BallastRef whole;

  std::optional<KeyedRows> table;
  /// The names and lists that these point to are owned by `Parameters::views`.
  std::vector<BallastViewInfo> views;
  /// Set if this is a dense part of a sparse or quantized parameter.
  std::optional<Compound> compound;
  /// Points into `compound`.
  BallastCompoundInfo compoundInfo = {};
  /// Set if this is one rank's share of a larger tensor.
  std::optional<Sharded> sharded;
  /// Points into `sharded`.
  BallastPartInfo shareInfo = {};
  /// The location of the first declaration, or empty.
  std::string location;
  /// The range of ids of the parameters that were declared in one bucket with
  /// this one, and are to lie side by side.
  std::pair<size_t, size_t> neighbours;
  /// The file that the parameter is bound to, or null.
  std::shared_ptr<const BallastMappedFile> file;
  /// If `unbind` has released the parameter, the reason.
  std::string loss;
};

class Parameters {
public:
  explicit Parameters(Device &device)
      : arena(device.memory()), device(device) {}

  /// For each declaration, the parameter that already has one of its names, or
  /// null. Fails on a conflict.
  std::vector<Parameter *>
  match(std::span<const ParameterDeclaration> declarations,
        const std::byte *initialValues) const;
  /// Creates a parameter for each null in `matches`, which came from `match`,
  /// and enters it there. Then gives initial values to parameters that have no
  /// value.
  void declare(std::span<const ParameterDeclaration> declarations,
               const std::byte *initialValues, std::span<Parameter *> matches);

  /// The limit of the ids, which counts withdrawn parameters too.
  size_t count() const { return parameters.size(); }
  /// Finds a parameter by its name or an alias, and fails if there is none.
  Parameter &find(std::string_view name) const;
  /// Does the same, but gives null if there is none.
  Parameter *lookup(std::string_view name) const;
  std::span<Parameter *const> inOrderOfName() const;
  /// A parameter whose storage overlaps the range, or null.
  const Parameter *overlapping(const void *data, int64_t bytes) const;

  /// Checks `value`, which is in host or device memory, and copies it in.
  void write(Parameter &parameter, const BallastTensor &value);

  /// Makes `block` the parameter's storage; it may be empty for a released
  /// parameter. `releaseVacated` gives back the memory of the old storage.
  void replace(Parameter &parameter, View view, Arena::Block block,
               Versions versions) noexcept;

  /// Makes `value`, which is in the device's memory, the parameter's storage.
  void bind(Parameter &parameter, const BallastTensor &value, bool watched);
  /// Binds the parameter to `value`, which lies in `file`, and keeps that
  /// mapped for as long as the binding lasts.
  void bindToFile(Parameter &parameter, const BallastTensor &value,
                  std::shared_ptr<const BallastMappedFile> file);
  /// Takes a bound parameter out of the embedder's memory, without reading
  /// that. It is then released, and an attempt to read it fails with `reason`.
  void unbind(Parameter &parameter, std::string reason);
  /// Unbinds the parameters whose files have changed since they were mapped.
  void leaveChangedFiles();
  bool hasBindings() const { return !bound.empty(); }
  /// Fails if one of `used` is a table that a load has moved out of the
  /// embedder's memory, where the embedder would go on using stale rows.
  void checkBindings(std::span<Parameter *const> used) const;
  /// Marks all of each bound parameter as written, unless its writes are
  /// reported.
  void distrustUnwatched() noexcept;
  /// Marks all of each trainable parameter as written.
  void markTrained() noexcept;

  /// Takes a bound parameter that no tag covers out of the store, with its
  /// names and views. The programs that use it fail until it is reinstated.
  void withdraw(Parameter &parameter);
  /// Brings back the withdrawn parameter with this id. It has no value, so its
  /// next one may have other dynamic sizes.
  void reinstate(size_t id);

  /// Gives back the memory of each owned parameter that has a value.
  void release() noexcept;
  /// Allocates memory for those of `wanted` that lack it. One that never had
  /// any brings along its neighbours that never had any.
  void reclaim(std::span<Parameter *const> wanted);

  /// Swaps the memory of two owned storages of one size. Either may belong to a
  /// variable of compiled code.
  void exchangeBuffers(Storage &first, Storage &second) noexcept;
  /// Gives back to the system the memory that parameters have moved out of.
  void releaseVacated() noexcept;

  /// Where the memory of owned parameters comes from.
  Arena arena;

private:
  void create(std::span<const ParameterDeclaration> declarations,
              std::span<const size_t> indices, const std::byte *initialValues,
              std::span<Parameter *> matches);
  void checkViews(const ParameterDeclaration &declaration,
                  const Parameter *match) const;
  void addViews(const ParameterDeclaration &declaration, Parameter &parameter);
  /// Gives the parameter new storage unless it has that shape already, and
  /// returns the old storage, or null if the parameter keeps it.
  std::shared_ptr<Storage> resize(Parameter &parameter, Sizes shape);
  static std::shared_ptr<Storage> storageOf(Parameter &parameter,
                                            Arena::Block block);
  void initialize(Parameter &parameter, const ParameterDeclaration &declaration,
                  const std::byte *initialValues);

  Device &device;
  /// Whether a swap has ever given a parameter a buffer from outside the arena.
  bool scattered = false;
  /// Whether a parameter has given up a block of the arena since the last
  /// `releaseVacated`.
  bool vacated = false;
  std::deque<Parameter> parameters;
  /// All but the withdrawn. `inOrderOfName` sorts them when it has to.
  mutable std::vector<Parameter *> sorted;
  mutable bool isSorted = true;
  /// The parameters in the embedder's memory that are not empty, by address.
  std::map<const void *, Parameter *> bound;
  /// The files that parameters are bound to, and some that have expired.
  std::vector<std::weak_ptr<const BallastMappedFile>> files;
  /// Whether any parameter has ever been unwatched or displaced.
  /// While a flag is false, as it usually is, a loop over all parameters is
  /// skipped.
  bool anyUnwatched = false, anyDisplaced = false;
  struct NameHash : std::hash<std::string_view> {
    using is_transparent = void; // NOLINT(readability-identifier-naming)
  };
  using ByName =
      std::unordered_map<std::string, Parameter *, NameHash, std::equal_to<>>;
  using Views = std::map<std::string, std::pair<const Parameter *, NamedView>>;
  ByName byName;
  /// The named views of all parameters, by name.
  Views views;
  /// The entries that each withdrawn parameter had in the two maps above, by
  /// id. They move as nodes, since the parameter points into them.
  std::unordered_map<size_t, std::pair<ByName, Views>> withdrawn;
};

} // namespace ballast::runtime

#endif // BALLAST_LIB_RUNTIME_STORE_PARAMETERS_H
