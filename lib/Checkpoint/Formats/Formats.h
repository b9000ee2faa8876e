//===- Formats.h - The formats that Ballast reads ---------------*- C++ -*-===//
//
// The array `formats` in Formats.cpp lists the formats, and each has a folder
// here. Zip is the container that PyTorch and NumPy share. Distributed reads a
// whole folder and not one file, so Open.cpp chooses it by name.
// docs/internals/extending.md has the steps for adding a format.
//
//===----------------------------------------------------------------------===//

#ifndef BALLAST_LIB_CHECKPOINT_FORMATS_FORMATS_H
#define BALLAST_LIB_CHECKPOINT_FORMATS_FORMATS_H

#include "Checkpoint/Tensors/Validation.h"
#include "File.h"

namespace ballast {

class ZipArchive;
namespace pickle {
struct EntryTarget;
} // namespace pickle

/// Lists the tensors of one file in any order, without reading their data.
/// `name` is for a tensor that the file gives no name. An error gives only the
/// cause, as in "it is truncated"; the caller adds the path.
using FormatReader = Result<Checkpoint>(const StoragePtr &file,
                                        const std::string &name,
                                        const OpenOptions &options);

FormatReader readSafetensors;
/// Reads what `numpy.save` writes.
FormatReader readNpy;
/// Reads what `torch.save` wrote before PyTorch 1.6.
FormatReader readLegacyTorch;

/// Returns the folder of "data.pkl" among the `names` of an archive's members.
/// It is empty or ends in a slash. Returns nothing unless `torch.save` wrote
/// the archive.
std::optional<std::string>
findTorchFolder(const std::vector<std::string> &names);
/// Reads what `torch.save` writes, from that folder.
Result<Checkpoint> readTorchZip(ZipArchive &archive, const std::string &folder,
                                const OpenOptions &options);
/// The same for an archive that is one of several in a checkpoint.
Result<> addTorchZip(ZipArchive &archive, const std::string &folder,
                     const pickle::EntryTarget &target);
/// Reads what `numpy.savez` writes. `names` are those of all members.
Result<Checkpoint> readNpz(ZipArchive &archive,
                           const std::vector<std::string> &names,
                           const OpenOptions &options);

/// Chooses a reader by the first bytes of `file`. Returns null for JSON, which
/// can only be the index of a sharded checkpoint.
Result<FormatReader *> findReader(const Storage &file);

/// Whether `name` has the ending of a format that Ballast reads but does not
/// write, such as ".pt".
bool hasForeignEnding(std::string_view name);

/// Reads a single file, without shards or tags, and calls `finalize`
/// (Tensors/Validation.h) on the result. This lets tests and the fuzzer open
/// bytes that are in memory.
Result<Checkpoint> readAnyFormat(const StoragePtr &file,
                                 const std::string &name,
                                 const OpenOptions &options);

} // namespace ballast

#endif // BALLAST_LIB_CHECKPOINT_FORMATS_FORMATS_H
