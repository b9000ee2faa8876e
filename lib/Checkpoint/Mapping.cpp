//===- Mapping.cpp - Parameters that stay in their files ------------------===//
//
// Whatever cannot be mapped is left to be read, so nothing here is an error.
//
//===----------------------------------------------------------------------===//

#include "Mapping.h"

#include "ballast/Runtime/Cuda.h"

#include <sys/mman.h>

using namespace ballast;

namespace {
struct Mapping {
  static void release(void *owned) {
    std::unique_ptr<Mapping> mapping(static_cast<Mapping *>(owned));
    ::munmap(mapping->address, mapping->bytes);
  }

  void *address;
  size_t bytes;
};
} // namespace

/// Null on failure.
static std::byte *mapFile(BallastStore *store, const Storage &storage) {
  // Even a read of nothing fails if the file has changed.
  if (!storage.read(0, {}))
    return nullptr;
  FilePlace place = *storage.findInFile();
  auto mapping = std::make_unique<Mapping>(nullptr, size_t(place.fileBytes));
  void *address = mapping->address =
      ::mmap(nullptr, mapping->bytes, PROT_READ | PROT_WRITE,
             MAP_PRIVATE | MAP_NORESERVE, place.descriptor, 0);
  if (address == MAP_FAILED ||
      !asResult(ballastStoreKeep(store, mapping.release(), Mapping::release)))
    return nullptr;
  return static_cast<std::byte *>(address);
}

static bool needsNoDecoding(const StoredTensor &tensor) {
  const TensorData &data = tensor.data;
  return tensor.element != BallastElementBool &&
         data == TensorData{data.storage, tensor.element, data.offset};
}

void ballast::bindToFiles(BallastStore *store, std::vector<Match> &matches) {
  if (ballastStoreCudaDevice(store) >= 0)
    return;
  std::map<int, std::byte *> files;
  std::erase_if(matches, [&](const Match &match) {
    const StoredTensor &tensor = match.tensor;
    if (!match.isPlain || tensor.bytes() == 0 || !needsNoDecoding(tensor))
      return false;
    std::optional<FilePlace> place = tensor.data.storage->findInFile();
    if (!place)
      return false;
    auto [file, isNew] = files.try_emplace(place->descriptor);
    if (isNew)
      file->second = mapFile(store, *tensor.data.storage);
    if (!file->second)
      return false;
    BallastTensor value{
        tensor.element, static_cast<int32_t>(tensor.shape.size()),
        tensor.shape.data(),
        file->second + place->offset +
            tensor.data.offset * ballastElementBytes(tensor.element)};
    // This refuses bytes that are unaligned, or another parameter's already.
    return bool(
        asResult(ballastStoreBind(store, match.parameter.c_str(), &value,
                                  /*reportsWrites=*/true)));
  });
}
