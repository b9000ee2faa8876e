//===- Store.h - Parameters and tags ------------------------------*- C -*-===//
//
// A store owns the state that outlives calls. Any thread may use it; its
// functions, and calls of programs loaded into it, run one at a time.
//
//===----------------------------------------------------------------------===//

#ifndef BALLAST_RUNTIME_STORE_H
#define BALLAST_RUNTIME_STORE_H

#include "ballast/Runtime/Tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

/// Several threads may use a store at once. As with every handle, release the
/// store only after all other uses of its handle have returned. A pointer into
/// the store that a function returns is valid only until any thread changes the
/// store. The functions of DLPack.h return copies instead.
typedef struct BallastStore BallastStore;

/// Creates a store whose parameters are in host memory. The store copies, and
/// runs a program's large loops, on `threads` threads. If `threads` is 0, it
/// uses as many as the affinity mask and the cgroup allow.
BALLAST_EXPORT BallastStatus *ballastStoreCreateHost(int32_t threads,
                                                     BallastStore **store);

/// Creates a store whose parameters are on the current CUDA device and whose
/// tags are in pinned host memory. `library` is the path of the CUDA runtime,
/// or null to use the installed one. That library's symbols become visible to
/// the whole process.
BALLAST_EXPORT BallastStatus *ballastStoreCreateCuda(const char *library,
                                                     BallastStore **store);

/// Creates a CUDA store on the device `localRank` modulo the number of devices,
/// and makes that device current.
BALLAST_EXPORT BallastStatus *
ballastStoreCreateCudaForRank(const char *library, int32_t localRank,
                              BallastStore **store);

/// Releases the handle. The store itself is freed once its programs, results,
/// snapshots, movers and key bindings are released too.
BALLAST_EXPORT void ballastStoreRelease(BallastStore *store);

/// A name for some elements of a parameter, as `ballast.view` declares it.
typedef struct BallastViewInfo {
  const char *name;
  int32_t rank;
  const int64_t *shape;
  /// `offset` and `strides` count the parameter's elements in row-major order.
  int64_t offset;
  const int64_t *strides;
} BallastViewInfo;

/// A sparse or quantized parameter. The store holds its dense parts.
typedef struct BallastCompoundInfo {
  const char *name;
  /// "coo", "csr", "csc", "bsr", "bsc" or "quantized".
  const char *layout;
  int32_t rank;
  const int64_t *shape;
  /// The dimension that has a scale for each index, or -1.
  int32_t axis;
  /// Whether the program relies on sorted indices with no repeats.
  bool isCoalesced;
} BallastCompoundInfo;

/// Each axis of a grid of ranks has a placement: the number of the tensor's
/// dimension that the axis splits, or one of these two values. Along a
/// replicated axis the ranks hold the same elements, and along a partial axis
/// they hold terms whose sum is the value.
enum { BallastReplicate = -1, BallastPartial = -2 };

/// How ranks hold a tensor, as `#ballast.sharding` says it. Ranks fill the grid
/// in row-major order. With no axes, each holds all of the tensor.
typedef struct BallastSharding {
  int32_t axisCount;
  const int64_t *grid;
  const int64_t *placements;
} BallastSharding;

/// Says that a parameter is one rank's share of a larger tensor; see Ranks.h.
typedef struct BallastPartInfo {
  const int64_t *wholeShape;
  BallastSharding sharding;
} BallastPartInfo;

typedef struct BallastParameterInfo {
  const char *name;
  int32_t aliasCount;
  const char *const *aliases;
  BallastElement element;
  int32_t rank;
  /// A dynamic size is -1 until the parameter has a value.
  const int64_t *shape;
  bool trainable;
  bool hasValue;
  /// The sizes that a new value needs, with -1 for any that it may choose.
  const int64_t *requiredShape;
  /// Whether the parameter takes both signed and unsigned integers of its
  /// width, as MLIR's `i32` does.
  bool signless;
  /// Whether it is a table whose rows have keys.
  bool isKeyed;
  int32_t viewCount;
  const BallastViewInfo *views;
  /// The sparse or quantized parameter that this is a part of, or null.
  const BallastCompoundInfo *compound;
  /// Null unless it is sharded. The shapes above are then this rank's.
  const BallastPartInfo *part;
} BallastParameterInfo;

BALLAST_EXPORT int64_t ballastStoreParameterCount(BallastStore *store);
/// Describes a parameter; `index` counts in order of name. The pointers are
/// valid until the store next changes. Out of range, every member is zero.
BALLAST_EXPORT BallastParameterInfo ballastStoreParameter(BallastStore *store,
                                                          int64_t index);

/// Copies `value`, in host memory at any alignment, into the parameter with
/// this name or alias. The first value fixes dynamic sizes. A parameter of a
/// signless integer type takes a signed or an unsigned value of its width, and
/// from then on reports the element type of that value.
BALLAST_EXPORT BallastStatus *ballastStoreWrite(BallastStore *store,
                                                const char *name,
                                                const BallastTensor *value);

/// Points `value` at a parameter's value in host memory. A host store makes no
/// copy. The caller must not write to the data, which is valid until the next
/// read, peek or change of the store. Calling a program counts as a change,
/// since `ballast.swap` may move a parameter.
BALLAST_EXPORT BallastStatus *
ballastStoreRead(BallastStore *store, const char *name, BallastTensor *value);

/// Makes `value` the parameter's storage and its value. The memory must be on
/// the store's device, at any alignment, and must stay alive until the store is
/// freed or the parameter is bound again. A swap never moves a bound parameter.
/// With `reportsWrites`, the embedder promises to report each of its own
/// writes, as by `ballastStoreMarkWritten`. Otherwise the whole parameter
/// counts as changed at the start of each call, backup and restore.
BALLAST_EXPORT BallastStatus *ballastStoreBind(BallastStore *store,
                                               const char *name,
                                               const BallastTensor *value,
                                               bool reportsWrites);

/// Reports that the embedder has written these bytes of a bound parameter.
BALLAST_EXPORT BallastStatus *ballastStoreMarkWritten(BallastStore *store,
                                                      const char *name,
                                                      int64_t offset,
                                                      int64_t bytes);

/// Reports an optimizer's step: the embedder has written all of each trainable
/// parameter. With many small parameters, this costs far less than a
/// `ballastStoreMarkWritten` for each.
BALLAST_EXPORT void ballastStoreMarkTrained(BallastStore *store);

/// Gives back the memory of the parameters that the store owns, and of cached
/// temporaries. Reading a released parameter is an error until it is restored
/// or written. Calling a program allocates memory again for all of that
/// program's parameters, but gives them no values.
BALLAST_EXPORT BallastStatus *
ballastStoreReleaseParameters(BallastStore *store);

/// These do what the dialect's ops of the same names do, for declared tags.
BALLAST_EXPORT BallastStatus *ballastStoreBackup(BallastStore *store,
                                                 const char *tag);
BALLAST_EXPORT BallastStatus *ballastStoreRestore(BallastStore *store,
                                                  const char *tag);
BALLAST_EXPORT BallastStatus *
ballastStoreCopy(BallastStore *store, const char *source, const char *target);
BALLAST_EXPORT BallastStatus *ballastStoreDrop(BallastStore *store,
                                               const char *tag);
/// Points `value` at a copy, in host memory, of a parameter's value in a tag.
/// The copy is valid until the next read, peek or change of the store. For a
/// tag with data on the host or on disk this makes no CUDA call, so it works
/// after any CUDA error.
BALLAST_EXPORT BallastStatus *ballastStorePeek(BallastStore *store,
                                               const char *tag,
                                               const char *name,
                                               BallastTensor *value);

/// Where a tag keeps its data. The values are stable.
typedef enum BallastPlace {
  BallastPlaceHost,
  BallastPlaceDevice,
  BallastPlaceDisk,
} BallastPlace;

typedef struct BallastTagInfo {
  const char *name;
  bool verifyOnly;
  bool hasBackup;
  int64_t coverCount;
  /// The canonical names of the parameters that it covers.
  const char *const *covers;
} BallastTagInfo;

BALLAST_EXPORT int64_t ballastStoreTagCount(BallastStore *store);
/// Describes a tag, by the same rules as `ballastStoreParameter`.
BALLAST_EXPORT BallastTagInfo ballastStoreTag(BallastStore *store,
                                              int64_t index);

/// Limits the tags in `place` to `bytes` in total, not counting padding. An op
/// that would exceed the limit fails, and changes nothing. A negative number,
/// the default, means no limit.
BALLAST_EXPORT BallastStatus *ballastStoreSetTagBudget(BallastStore *store,
                                                       BallastPlace place,
                                                       int64_t bytes);

/// Sets the folder for the files that tags on disk create from now on. The
/// default is `$TMPDIR`, or `/var/tmp` if that is not set.
BALLAST_EXPORT BallastStatus *ballastStoreSetTagFolder(BallastStore *store,
                                                       const char *path);

/// With `check`, a backup or restore hashes both sides of each transfer that it
/// skips, and fails if they differ. That finds writes which were not reported.
BALLAST_EXPORT void ballastStoreCheckSkipped(BallastStore *store, bool check);

/// A backup on CUDA copies a densely changed chunk to a second buffer, so that
/// a failure leaves the tag as it was. With `overwrite`, it copies over the
/// tag's own buffer. That needs less memory, but a failure leaves the tag
/// empty. A backup on the host cannot fail midway, and needs no second buffer.
BALLAST_EXPORT void ballastStoreOverwriteInPlace(BallastStore *store,
                                                 bool overwrite);

/// Ends the current trace, if there is one, and unless `path` is null starts to
/// write a timeline of tag ops there, which Perfetto opens.
BALLAST_EXPORT BallastStatus *ballastStoreTrace(BallastStore *store,
                                                const char *path);

/// One copy, as lowered code issues it and hooks see it.
typedef struct BallastTransfer {
  void *target;
  const void *source;
  int64_t bytes;
} BallastTransfer;

/// Totals since the store was created. Bytes are payload, without padding.
typedef struct BallastStats {
  int64_t backupBytes;
  int64_t restoreBytes;
  int64_t copyBytes;
  /// The most bytes that tags have held at once. A chunk that several tags
  /// share counts once.
  int64_t snapshotPeakBytes;
  /// Wall time from the start to the end of each backup, restore and copy.
  int64_t transferNanoseconds;
} BallastStats;

BALLAST_EXPORT BallastStats ballastStoreStats(BallastStore *store);

#ifdef __cplusplus
}
#endif

#endif // BALLAST_RUNTIME_STORE_H
