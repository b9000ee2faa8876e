//===- DefineValue.cpp - The class _checkpoint.Value ----------------------===//
//
// A `Value` is one tensor that is to be saved, and has no name yet. Its bytes
// may be in an array, in a backuper's tag, or spread over ranks.
//
//===----------------------------------------------------------------------===//

#include "Bindings/Interop/Errors.h"
#include "Bindings/Interop/Gil.h"
#include "Bindings/Interop/HeldBytes.h"
#include "Checkpoint/Ranks/Distributed.h"
#include "Checkpoint/Tensors/Pieces.h"
#include "CheckpointModule.h"
#include "InMemory.h"
#include "Support/Hash.h"

using namespace ballast;
using namespace ballast::python;
namespace nb = nanobind;

namespace {
class HeldStorage final : public Storage {
public:
  HeldStorage(int64_t size, HeldBytes held)
      : Storage(size), held(std::move(held)) {}

  Result<> read(int64_t offset, std::span<std::byte> target) const override {
    return held.read(offset, target);
  }

private:
  HeldBytes held;
};
} // namespace

static StoredTensor ofArray(const Array &array, bool copy) {
  return describeArrays({{"", array, std::nullopt}}, {}, copy).tensors.front();
}

/// `strides` are those of a dense tensor, in any order of its dimensions.
static StoredTensor ofTag(const HeldBytes &held, const std::string &element,
                          const Sizes &shape, const Sizes &strides) {
  StoredTensor value{"", parseElement(element), shape};
  value.data = {std::make_shared<HeldStorage>(value.bytes(), held),
                value.element, 0, strides};
  return value;
}

/// `own` is this rank's share, unless it has no selection.
static StoredTensor spread(const std::string &name, const std::string &element,
                           const Sizes &shape,
                           const std::vector<Selection> &selections,
                           const std::optional<StoredTensor> &own) {
  StoredTensor whole{name, parseElement(element), shape};
  StoredTensor share = own.value_or(
      StoredTensor{name, whole.element, {0}, {storageOf(""), whole.element}});
  whole.data = {check(distributeBySelections(whole, selections, share)),
                whole.element};
  return whole;
}

/// Returns a hash of the elements in row-major order.
static Digest digest(const StoredTensor &value) {
  std::vector<Digest> hashes;
  check(forEachPiece(value, [&](int64_t, std::span<std::byte> piece) {
    hashes.push_back(hashBytes(piece));
    return Result<>();
  }));
  return combineHashes(hashes);
}

void python::defineValue(nb::module_ &module) {
  nb::class_<StoredTensor>(module, "Value")
      .def_static("of_array", ofArray, ReleasesGil())
      .def_static("of_tag", ofTag)
      .def_static("spread", spread, nb::arg(), nb::arg(), nb::arg(), nb::arg(),
                  nb::arg().none())
      .def("digest", digest, ReleasesGil());
}
