//===- Footprint.h - Which memory an access may reach -----------*- C++ -*-===//

#ifndef BALLAST_LIB_TRANSFORMS_BUFFERIZE_LEND_FOOTPRINT_H
#define BALLAST_LIB_TRANSFORMS_BUFFERIZE_LEND_FOOTPRINT_H

#include "Analysis/Aliases.h"

namespace ballast {

/// The memory that a reference may name. `place` says which storages the
/// reference may be in, and `bounds` tells apart slices of the same `base`.
struct Footprint {
  /// Whether the two footprints may share an element. The answer is false only
  /// for disjoint views of one base, and for different results of one
  /// `ballast.pick`. Places are not compared, because callers
  /// get `other` from `EventsByPlace`, which has already filtered by place.
  bool mayMeet(const Footprint &other) const {
    if (base && other.base && base != other.base)
      return !pick || pick != other.pick;
    return !base || !other.base ||
           llvm::all_of(llvm::zip(bounds, other.bounds), [](auto dim) {
             auto [own, others] = dim;
             return own.first < others.second && others.first < own.second;
           });
  }

  Aliases::Place place;
  /// The reference itself.
  mlir::Value ref = {};
  /// The reference whose buffer `ref` is a view of. It may be `ref` itself.
  /// Lending may erase its op, so afterwards it is only compared.
  mlir::Value base = {};
  /// The `ballast.pick` that gives `base`, if one does.
  mlir::Operation *pick = nullptr;
  /// For each dimension of `base`, the half-open range that `ref` lies in.
  /// Empty if that is not known.
  llvm::SmallVector<std::pair<int64_t, int64_t>, 2> bounds = {};
};

/// A search skips at most this many events that do not meet a footprint, and
/// then assumes that the next one does. That keeps searches from taking
/// quadratic time.
constexpr unsigned kMaxSkippedEvents = 64;

/// An index of events, such as overwrites, by the place that they concern. It
/// finds the events that may concern a place without looking at any other. An
/// `Event` has the members `time` and `op`.
template <typename Event>
class EventsByPlace {
public:
  void add(Aliases::Place place, const Event &event) {
    lists[{kInGroup, place.group}].push_back(event);
    lists[place.root ? Key(kAtRoot, *place.root) : Key(kVague, place.group)]
        .push_back(event);
  }
  /// Adds an event in code outside the module, which may concern any storage
  /// that such code can reach.
  void addOutside(const Event &event) { lists[{kOutside, 0}].push_back(event); }

  /// The lists of events that may concern `place`. Each is in the order of
  /// adding, or sorted by the last `retime`.
  llvm::SmallVector<llvm::ArrayRef<Event>, 3>
  find(Aliases::Place place, const Aliases &aliases) const {
    llvm::SmallVector<llvm::ArrayRef<Event>, 3> found;
    auto include = [&](Key key) {
      if (auto list = lists.find(key); list != lists.end())
        found.push_back(list->second);
    };
    if (place.root)
      include({kAtRoot, *place.root});
    include({place.root ? kVague : kInGroup, place.group});
    if (aliases.isExposed(place.group))
      include({kOutside, 0});
    return found;
  }

  /// Sets the time of each event to `getTime` of its op, and sorts by that.
  void retime(llvm::function_ref<unsigned(mlir::Operation *)> getTime) {
    for (auto &[key, list] : lists) {
      for (Event &event : list)
        event.time = getTime(event.op);
      llvm::sort(list,
                 [](auto &lhs, auto &rhs) { return lhs.time < rhs.time; });
    }
  }

private:
  /// The kind of a list, and the number of its root or group. `kAtRoot` lists
  /// the events at one known storage, `kVague` those in a group whose storage
  /// is not known, and `kInGroup` both kinds for a whole group.
  using Key = std::pair<unsigned, unsigned>;
  static constexpr unsigned kAtRoot = 0, kInGroup = 1, kVague = 2, kOutside = 3;

  llvm::DenseMap<Key, llvm::SmallVector<Event, 1>> lists;
};

} // namespace ballast

#endif // BALLAST_LIB_TRANSFORMS_BUFFERIZE_LEND_FOOTPRINT_H
