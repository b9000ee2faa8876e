//===- Reader.cpp - Opening a distributed checkpoint ----------------------===//
//
// `torch.distributed.checkpoint` has each rank write its own chunks of the
// tensors, and one rank write the metadata that says where they all are:
//
//   .metadata      the names, shapes and chunks     Metadata.h
//   __0_0.distcp   what rank 0 wrote                DataFile.h
//   __1_0.distcp   what rank 1 wrote
//
// Opening checks that each tensor's chunks lie inside their files and cover it
// exactly (Tiling.h), and gives it a storage that reads from them on demand
// (ChunkedStorage.h). The other values are read at once, since only their
// pickles tell whether there are tensors inside.
//
//===----------------------------------------------------------------------===//

#include "Reader.h"

#include "Checkpoint/Formats/Formats.h"
#include "Checkpoint/Formats/Torch/Entries.h"
#include "Checkpoint/Formats/Torch/Objects.h"
#include "Checkpoint/Formats/Zip/ZipArchive.h"
#include "ChunkedStorage.h"
#include "Support/Escape.h"

using namespace ballast;
using namespace ballast::distributed;

/// A `File` beyond the share of descriptors takes a mapping instead, and Linux
/// allows a process about 65,000 of those.
static constexpr size_t maxDataFiles = 50'000;
static constexpr int64_t maxBytesOfPickles = 1'000'000'000;

namespace {
class Reader {
public:
  Reader(const Files &files, const OpenOptions &options)
      : files(files), listing(options) {}

  Result<Checkpoint> run();

private:
  Result<> readMetadata(const std::string &name);
  Result<std::shared_ptr<const DataFile>> claim(const Place &place);
  Result<StoredTensor> join(const std::string &name, ChunkedTensor tensor);
  Result<> addTensor(const std::string &name, ChunkedTensor chunked);
  Result<> addValue(const std::string &name, const Place &place);
  Result<> addArchive(const StoragePtr &bytes, std::optional<std::string> name);
  Result<> checkPickleBytes() const;
  void warnOf(const std::set<std::string> &names, const std::string &what);

  const Files &files;
  Listing listing;
  pickle::Budget budget;
  Metadata metadata;
  std::map<std::string, std::shared_ptr<DataFile>> dataFiles;
};
} // namespace

static Failure fileFailure(const std::string &name, const std::string &cause) {
  return {"file " + quoteText(name) + ": " + cause};
}

Result<> Reader::checkPickleBytes() const {
  if (budget.admittedBytes() > maxBytesOfPickles)
    return Failure{"the checkpoint's pickles are over the limit of " +
                   std::to_string(maxBytesOfPickles) + " bytes in all"};
  return {};
}

Result<> Reader::readMetadata(const std::string &name) {
  Result<StoragePtr> file = files.open(name);
  Result<pickle::Pickle> parsed =
      file ? pickle::parse(**file, 0) : file.failure();
  Result<> added = parsed ? metadata.add(*parsed, budget) : parsed.failure();
  if (!added)
    return added;
  // The only calls that belong in the metadata make PyTorch's own enums.
  std::set<std::string> calls = pickle::listUnknownCalls(*parsed);
  std::erase_if(calls, [](const std::string &callee) {
    return callee.ends_with("MEM_FORMAT_ENCODING") ||
           callee.ends_with(".WriteItemType");
  });
  listing.noteCalls(std::move(calls));
  return checkPickleBytes();
}

Result<std::shared_ptr<const DataFile>> Reader::claim(const Place &place) {
  std::shared_ptr<DataFile> &file = dataFiles[place.file];
  if (dataFiles.size() > maxDataFiles)
    return Failure{"the checkpoint has more than " +
                   std::to_string(maxDataFiles) + " files"};
  if (!file) {
    Result<StoragePtr> opened = files.open(place.file);
    if (!opened)
      return opened.failure();
    file = std::make_shared<DataFile>(*opened);
  }
  if (Result<> claimed = file->claim(place); !claimed)
    return claimed.failure();
  return std::shared_ptr<const DataFile>(file);
}

Result<StoredTensor> Reader::join(const std::string &name,
                                  ChunkedTensor tensor) {
  Result<Tiling> tiling = Tiling::of(tensor, budget);
  if (!tiling)
    return tiling.failure();
  std::vector<std::shared_ptr<const DataFile>> holders;
  holders.reserve(tensor.chunks.size());
  for (const Chunk &chunk : tensor.chunks) {
    Result<std::shared_ptr<const DataFile>> file = claim(chunk.place);
    if (!file)
      return Failure{describeChunk(chunk) + ": " + file.error()};
    holders.push_back(std::move(*file));
  }
  StoredTensor whole{"", tensor.element, tensor.shape};
  whole.requiresGrad = tensor.requiresGrad;
  whole.data = {joinChunks(name, std::move(tensor), std::move(*tiling),
                           std::move(holders)),
                whole.element};
  return whole;
}

Result<> Reader::addTensor(const std::string &name, ChunkedTensor chunked) {
  // PyTorch writes out every element of a dense chunk, even an expanded one. So
  // this check keeps a small file from claiming a huge tensor. It also finds
  // subclasses that keep their elements in a smaller form.
  for (const Chunk &chunk : chunked.chunks)
    if (chunk.place.length < chunked.bytesOf(chunk))
      return listing.skipOrRefuse(
          name, describeChunk(chunk) + " has " +
                    std::to_string(chunk.place.length) +
                    " bytes, too few for a dense tensor of the shape " +
                    formatShape(chunk.sizes));
  Result<StoredTensor> tensor = join(name, std::move(chunked));
  if (!tensor)
    return tensorFailure(name, tensor.error());
  if (!isKeyListName(name))
    return listing.add(name, std::move(*tensor));
  Result<KeyList> keys = keysOf(*tensor);
  return keys ? listing.addKeys(name, *keys) : entryFailure(name, keys.error());
}

Result<> Reader::addArchive(const StoragePtr &bytes,
                            std::optional<std::string> name) {
  Result<std::unique_ptr<ZipArchive>> archive = ZipArchive::open(bytes);
  if (!archive)
    return archive.failure();
  std::optional<std::string> folder = findTorchFolder((*archive)->names());
  if (!folder)
    return Failure{"it is a zip archive that torch.save did not write"};
  Result<> added =
      addTorchZip(**archive, *folder, {listing, budget, std::move(name)});
  return added ? checkPickleBytes() : added;
}

Result<> Reader::addValue(const std::string &name, const Place &place) {
  auto blame = [&](const std::string &cause) {
    return Failure{"the value of " + quoteText(name) + " in " +
                   quoteText(place.file) + ": " + cause};
  };
  Result<std::shared_ptr<const DataFile>> file = claim(place);
  if (!file)
    return blame(file.error());
  StoragePtr bytes = (*file)->bytesAt(place);
  Result<std::string> start =
      readBytes(*bytes, 0, std::min<int64_t>(bytes->size, 4));
  if (!start)
    return blame(start.error());
  if (*start == "PK\3\4") {
    Result<> added = addArchive(bytes, name);
    return added ? added : blame(added.error());
  }
  // A planner may serialize values in its own way. The same would be seen if
  // the file were damaged, so the user is told.
  listing.warn(entryFailure(name, "torch.save did not write it, so it is "
                                  "listed as its bytes")
                   .message);
  return listing.add(name, tensorOfBytes(bytes));
}

void Reader::warnOf(const std::set<std::string> &names,
                    const std::string &what) {
  if (!names.empty())
    listing.warn(what + " " + quoteText(*names.begin()) +
                 (names.size() > 1
                      ? " and " + std::to_string(names.size() - 1) + " more"
                      : ""));
}

Result<Checkpoint> Reader::run() {
  for (const std::string &name : files.metadata)
    if (Result<> read = readMetadata(name); !read)
      return name == files.metadata.front() ? read.failure()
                                            : fileFailure(name, read.error());
  warnOf(metadata.replicated,
         "took the lowest rank's copy of what several ranks saved:");
  warnOf(metadata.reshaped,
         "kept the flattened shapes in which Megatron saved");

  for (const auto &[name, cause] : metadata.unsupported)
    if (Result<> skipped = listing.skipOrRefuse(name, cause); !skipped)
      return skipped.failure();
  for (auto &[name, tensor] : metadata.tensors)
    if (Result<> added = addTensor(name, std::move(tensor)); !added)
      return added.failure();
  for (const auto &[name, place] : metadata.values)
    if (Result<> added = addValue(name, place); !added)
      return added.failure();
  for (const std::string &name : files.extras) {
    Result<StoragePtr> file = files.open(name);
    if (Result<> added = file ? addArchive(*file, {}) : file.failure(); !added)
      return fileFailure(name, added.error());
  }
  return listing.take();
}

Result<Checkpoint> distributed::read(const Files &files,
                                     const OpenOptions &options) {
  return Reader(files, options).run();
}
