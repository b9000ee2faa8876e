//===- ZipReader.cpp - What torch.save writes since version 1.6 -----------===//
//
// The file is a zip archive. FOLDER/data.pkl is the pickle, and each storage
// that it refers to is the member FOLDER/data/KEY.
//
//===----------------------------------------------------------------------===//

#include "Checkpoint/Formats/Formats.h"
#include "Checkpoint/Formats/Zip/ZipArchive.h"
#include "Entries.h"
#include "Support/Escape.h"

#include <algorithm>

using namespace ballast;

/// Reads the member "byteorder". Files from before PyTorch 2.1 lack it, and
/// PyTorch takes those to be little-endian.
static Result<bool> isBigEndian(ZipArchive &archive, const std::string &name) {
  if (!archive.contains(name))
    return false;
  Result<ZipMember> member = archive.member(name);
  if (!member)
    return member.failure();
  Result<std::string> order =
      readBytes(*member->data, 0, std::min<int64_t>(member->data->size, 16));
  if (!order)
    return order.failure();
  if (*order != "little" && *order != "big")
    return Failure{"its byte order is " + quoteText(*order) +
                   ", not 'little' or 'big'"};
  return *order == "big";
}

std::optional<std::string>
ballast::findTorchFolder(const std::vector<std::string> &names) {
  for (std::string_view name : names) {
    std::string_view folder = name.substr(0, name.find('/') + 1);
    if (name.substr(folder.size()) == "data.pkl")
      return std::string(folder);
  }
  return std::nullopt;
}

Result<> ballast::addTorchZip(ZipArchive &archive, const std::string &folder,
                              const pickle::EntryTarget &target) {
  if (archive.contains(folder + "constants.pkl"))
    return Failure{"it is a TorchScript archive; save "
                   "torch.jit.load(FILE).state_dict() with torch.save"};
  // `torch.serialization.set_crc32_options` can turn CRCs off.
  archive.mayLackCrcs = true;
  Result<bool> bigEndian = isBigEndian(archive, folder + "byteorder");
  if (!bigEndian)
    return bigEndian.failure();
  Result<ZipMember> member = archive.member(folder + "data.pkl");
  if (!member)
    return member.failure();
  if (member->data->size > static_cast<int64_t>(maxHeaderBytes))
    return pickle::tooLarge();
  Result<pickle::Pickle> parsed = pickle::parse(*member->data, 0);
  if (Result<> intact = member->data->confirm(); !intact)
    return Failure{"its pickle: " + intact.error()};
  if (!parsed)
    return parsed.failure();

  auto open = [&](std::string_view key) -> Result<StoragePtr> {
    Result<ZipMember> storage =
        archive.member(folder + "data/" + std::string(key));
    if (!storage)
      return storage.failure();
    return storage->data;
  };
  return pickle::addEntries(*parsed, {open, *bigEndian}, target);
}

Result<Checkpoint> ballast::readTorchZip(ZipArchive &archive,
                                         const std::string &folder,
                                         const OpenOptions &options) {
  Listing listing(options);
  pickle::Budget budget;
  Result<> added = addTorchZip(archive, folder, {listing, budget});
  return added ? listing.take() : added.failure();
}
