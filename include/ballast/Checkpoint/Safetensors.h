//===- Safetensors.h - Single-file checkpoints ------------------*- C++ -*-===//
//
// Every error is one line that names the file, the tensor if there is one, and
// the cause.
//
//===----------------------------------------------------------------------===//

#ifndef BALLAST_CHECKPOINT_SAFETENSORS_H
#define BALLAST_CHECKPOINT_SAFETENSORS_H

#include "ballast/Checkpoint/HostTensor.h"
#include "ballast/Checkpoint/MappedFile.h"

#include <functional>
#include <map>

namespace ballast {

/// The same limit as the reference implementation's.
inline constexpr size_t maxSafetensorsHeaderBytes = 100'000'000;
/// Applies to tensors and to metadata entries, separately.
inline constexpr size_t maxSafetensorsEntries = 1'000'000;
inline constexpr size_t maxSafetensorsNesting = 16;

using SafetensorsMetadata = std::map<std::string, std::string>;

struct NamedTensor {
  /// Any UTF-8 text, which may be empty or hold a zero byte.
  std::string name;
  BallastTensor tensor;
};

/// A checked, memory-mapped file. Opening it reads only the header. Its tensors
/// are read-only, may be unaligned, and are valid while it lives, moved or not.
class SafetensorsFile {
public:
  static Result<SafetensorsFile> open(const std::string &path);

  /// In byte order of name.
  const std::vector<NamedTensor> &tensors() const { return sorted; }
  /// Null if there is no such tensor.
  const BallastTensor *find(std::string_view name) const;
  const SafetensorsMetadata &metadata() const { return annotations; }

private:
  explicit SafetensorsFile(MappedFile file) : file(std::move(file)) {}

  MappedFile file;
  std::vector<std::vector<int64_t>> shapes;
  std::vector<NamedTensor> sorted;
  SafetensorsMetadata annotations;
};

struct TensorDescription {
  std::string name;
  BallastElement element;
  std::vector<int64_t> shape;
};

/// Yields the tensor with this name, which must match its description and stay
/// valid until the next call. It is called once for each tensor, in any order.
using TensorSource = std::function<Result<BallastTensor>(const std::string &)>;

/// Writes `path` whole or leaves it as it was; open mappings of it keep the old
/// contents. `metadata` gains "format" and "ballast_format_version" if it lacks
/// them. Each tensor is aligned to its element size.
Result<> writeSafetensors(const std::string &path,
                          std::span<const TensorDescription> tensors,
                          const TensorSource &source,
                          SafetensorsMetadata metadata = {});

} // namespace ballast

#endif // BALLAST_CHECKPOINT_SAFETENSORS_H
