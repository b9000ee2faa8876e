//===- LoneParts.cpp - Data files that are opened by themselves -----------===//

#include "LoneParts.h"

#include "Checkpoint/Formats/Folder.h"
#include "DataFile.h"
#include "FileNames.h"

#include <algorithm>
#include <cstring>

using namespace ballast;
using namespace ballast::distributed;
namespace fs = std::filesystem;

// The signatures of a zip file's first record, and of its last ones.
static constexpr std::string_view localHeader = "PK\3\4", zip64End = "PK\6\6",
                                  directoryEnd = "PK\5\6";
/// The sizes of those last records, as `torch.save` writes them. The zip64
/// record is followed by one that locates it.
static constexpr size_t zip64EndBytes = 56 + 20, directoryEndBytes = 22;
/// A zip reader accepts an archive that ends this close to the end of a file.
static constexpr int64_t searchedBytes = (64 << 10) + directoryEndBytes;

static Failure isPart() {
  return {"it is only a part of a distributed checkpoint; open the folder "
          "that has it and its '.metadata'"};
}

static bool hasAt(const Storage &file, int64_t offset, std::string_view text) {
  if (std::ssize(text) > file.size - offset)
    return false;
  Result<std::string> bytes = readBytes(file, offset, std::ssize(text));
  return bytes && *bytes == text;
}

template <typename Number>
static uint64_t numberAt(std::string_view bytes, size_t offset) {
  Number number = 0;
  std::memcpy(&number, bytes.data() + offset, sizeof(number));
  return number;
}

/// Whether the archive that ends the file starts after the file does. `tail`
/// ends with that archive's last record. An archive ends with its directory,
/// and then records that give the directory's size and offset.
static bool endsWithLaterArchive(const Storage &file, std::string_view tail) {
  std::string_view end = tail.substr(tail.size() - directoryEndBytes);
  uint64_t size = numberAt<uint32_t>(end, 12);
  uint64_t offset = numberAt<uint32_t>(end, 16);
  uint64_t beforeRecords = file.size - directoryEndBytes;
  if (size_t both = zip64EndBytes + directoryEndBytes; tail.size() >= both) {
    if (end = tail.substr(tail.size() - both); end.starts_with(zip64End)) {
      size = numberAt<uint64_t>(end, 40);
      offset = numberAt<uint64_t>(end, 48);
      beforeRecords -= zip64EndBytes;
    }
  }
  return size < beforeRecords && offset < beforeRecords - size &&
         hasAt(file, static_cast<int64_t>(beforeRecords - size - offset),
               localHeader);
}

/// Whether an archive ends within `bytes`, and a safetensors header follows.
static bool hasSafetensorsAfterArchive(std::string_view bytes) {
  constexpr size_t distance = directoryEndBytes + sizeof(uint64_t);
  size_t header = bytes.find(R"({"__metadata__":{)", distance);
  return header != bytes.npos &&
         bytes.substr(header - distance).starts_with(directoryEnd);
}

/// Whether the file is an archive with more written after it.
static bool isSeriesOfFiles(const Storage &file) {
  if (!hasAt(file, 0, localHeader) || std::cmp_less(file.size, zip64EndBytes))
    return false;
  int64_t count = std::min(file.size, searchedBytes);
  Result<std::string> tail = readBytes(file, file.size - count, count);
  if (!tail)
    return false;
  if (tail->substr(count - directoryEndBytes).starts_with(directoryEnd))
    return endsWithLaterArchive(file, *tail);
  Result<std::string> start = readBytes(file, 0, count);
  return hasSafetensorsAfterArchive(*tail) ||
         (start && hasSafetensorsAfterArchive(*start));
}

Result<> distributed::checkIsNoPart(const fs::path &path, const Storage &file) {
  if (isDataFile(path))
    return isPart();
  if (isSeriesOfFiles(file))
    return Failure{"it is several archives in a row, so it is probably only a "
                   "part of a distributed checkpoint; open the folder that has "
                   "it and its '.metadata'"};
  return {};
}

/// Whether the metadata file has a chunk of that size at the start of a file.
static bool listsLoneChunk(const fs::path &head, int64_t bytes) {
  Result<StoragePtr> file = openFile(head);
  Result<pickle::Pickle> parsed =
      file ? pickle::parse(**file, 0) : file.failure();
  Metadata metadata;
  pickle::Budget budget;
  if (!parsed || !metadata.add(*parsed, budget))
    return false;
  for (const auto &[name, tensor] : metadata.tensors)
    for (const Chunk &chunk : tensor.chunks)
      if (chunk.place.offset == 0 && chunk.place.length == bytes)
        return true;
  return false;
}

Result<> distributed::checkIsNoPart(const fs::path &path, const Storage &file,
                                    const Checkpoint &contents) {
  Result<SavedOffsets> saved = readSavedOffsets(contents);
  if (saved)
    for (const auto &[name, offsets] : *saved)
      if (std::ranges::count(offsets, 0) != std::ssize(offsets))
        return tensorFailure(name, "the file has only its chunk at " +
                                       formatShape(offsets) +
                                       ", as a part of a distributed "
                                       "checkpoint");
  bool isLoneTensor =
      contents.tensors.size() == 1 && contents.tensors[0].name == "tensor";
  if (!saved && !isLoneTensor)
    return {};
  fs::path folder = locateEntry(path).parent_path();
  std::vector<std::string> names = listFolder(folder);
  // `HuggingFaceStorageWriter` writes no metadata file, and numbers its ranks.
  if (saved && path.filename().native().starts_with("shard-00001-") &&
      std::ranges::any_of(names, [](const std::string &name) {
        return name.starts_with("shard-00002-");
      }))
    return Failure{"it has only the first rank's chunks of a distributed "
                   "checkpoint; consolidate the folder with PyTorch"};
  Result<std::optional<std::string>> head = findHead(folder, names);
  if (head && *head && (saved || listsLoneChunk(folder / **head, file.size)))
    return isPart();
  return {};
}
