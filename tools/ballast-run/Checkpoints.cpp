//===- Checkpoints.cpp - The files that a run reads and writes ------------===//
//
// Connects the flags of ballast-run to the checkpoint library:
//
//   --params, --tag    openCheckpoint before compiling, loadCheckpoint after
//   --save             checkSave before the first call, saveStore at the end
//   --save-every       saveStoreInBackground between calls
//
// Each check runs as early as it can, so that a wrong path does not cost a
// compilation or a long run.
//
//===----------------------------------------------------------------------===//

#include "Checkpoints.h"

#include "Checkpoint/Save/Write.h"
#include "CommandLine/CheckpointFlags.h"
#include "CommandLine/OutputFiles.h"
#include "CommandLine/ProgressBar.h"
#include "Support/Escape.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/WithColor.h"

using namespace ballast;
using llvm::WithColor;
using llvm::cl::cat;
using llvm::cl::desc;
using llvm::cl::value_desc;

Checkpoints::Checkpoints()
    : params("params", value_desc("FILE"), cat(category),
             desc("A checkpoint with the parameters' values")),
      output("save", value_desc("FILE"), cat(category),
             desc("Write the final parameters as safetensors, and the tags")),
      shardSize("max-shard-size", value_desc("SIZE"), cat(category),
                desc("Save in shards above a size such as 5GB")),
      tags("tag", value_desc("NAME=FILE"), cat(category),
           desc("Load a checkpoint into a tag")),
      renamings("rename", value_desc("OLD=NEW"), cat(category),
                desc("Replace a prefix of the names in the files")),
      keyLists("keys", value_desc("TENSOR=FILE"), cat(category),
               desc("Name the rows of a tensor of --params by a JSON list")),
      cast("cast", cat(category),
           desc("Cast each tensor to its parameter's type")),
      strict(
          "strict", cat(category),
          desc(
              "Refuse a file with missing tags or names, or unexpected names")),
      map("map", cat(category),
          desc("Map --params into memory; nothing may overwrite it meanwhile")),
      verify("verify", cat(category),
             desc("With --map, check the file's checksums all the same")),
      skipUnknown("skip-unknown", cat(category),
                  desc("Leave out tensors that need unknown code or types")),
      noTags("no-tags", cat(category),
             desc("Neither resume saved tags nor save any")),
      saveEvery("save-every", value_desc("N"), cat(category),
                desc("Also save after every N calls, in the background")) {}

Result<> Checkpoints::checkFlags() {
  for (const auto *file : {&params, &output})
    if (file->getNumOccurrences() != 0 && file->empty())
      return Failure{"--" + file->ArgStr.str() + " needs a file name"};
  if (!keyLists.empty() && params.empty())
    return Failure{"--keys needs --params"};
  if (output.empty())
    return saveEvery.getNumOccurrences() + shardSize.getNumOccurrences() == 0
               ? Result<>()
               : Failure{"--save-every and --max-shard-size need --save"};
  if (saveEvery.getNumOccurrences() != 0 && saveEvery < 1)
    return Failure{"--save-every needs a count of 1 or more"};
  if (shardSize.getNumOccurrences() != 0) {
    Result<int64_t> size = parseByteSize("--max-shard-size", shardSize);
    if (!size)
      return size.failure();
    saving.maxShardBytes = *size;
  }
  saving.withTags = !noTags;
  saving.allowsMissing = true;
  return checkDestination(output);
}

Result<> Checkpoints::open(const RankGroup &group) {
  isFirstRank = group.ranks.rank == 0;
  if (Result<> checked = checkFlags(); !checked)
    return checked;
  ignoreFileSizeSignal();
  ReadFlags reading{{skipUnknown, !noTags}, renamings, keyLists, group};
  auto add = [&](std::optional<std::string> tag,
                 const std::string &path) -> Result<> {
    Result<Checkpoint> checkpoint = reading.open(path);
    if (!checkpoint)
      return checkpoint.failure();
    if (isFirstRank)
      for (const std::string &warning : checkpoint->warnings)
        WithColor::warning() << warning << '\n';
    inputs.push_back({std::move(tag), std::move(*checkpoint)});
    return {};
  };
  if (!params.empty())
    if (Result<> added = add(std::nullopt, params); !added)
      return added;

  keyFiles = reading.listKeyFiles();
  reading.options.withTags = false;
  reading.keyLists.clear();
  for (const std::string &value : tags) {
    auto pair = splitAssignment("--tag", "NAME=FILE", value);
    if (!pair)
      return pair.failure();
    if (llvm::any_of(inputs, [&](const Input &input) {
          return input.tag == pair->first;
        }))
      return Failure{"--tag names " + quoteText(pair->first) + " twice"};
    if (Result<> added = add(pair->first, pair->second); !added)
      return added;
  }
  return {};
}

Result<> Checkpoints::checkSpares(std::vector<std::string> others) const {
  if (output.empty())
    return {};
  // A run may replace the checkpoint that it resumes.
  bool resumes = llvm::any_of(inputs, [&](const Input &input) {
    return !input.tag && replacesSource(output, input.checkpoint);
  });
  for (const Input &input : inputs)
    if (!resumes || !replacesSource(output, input.checkpoint))
      llvm::append_range(others, input.checkpoint.source.files);
  llvm::append_range(others, keyFiles);
  return checkSparesInputs(output, others);
}

std::vector<std::string> Checkpoints::listFiles() const {
  std::vector<std::string> files = keyFiles;
  for (const Input &input : inputs)
    llvm::append_range(files, input.checkpoint.source.files);
  if (!output.empty())
    llvm::append_range(files, listFilesAt(output));
  return files;
}

static void printReport(const LoadReport &report, const std::string &path,
                        bool isTag) {
  std::string file = quoteText(path);
  if (std::string names = report.format(); !names.empty())
    WithColor::warning() << file << " has other names than the program"
                         << (report.missing.empty() ? ""
                             : isTag ? ", so the tag takes live values for some"
                                     : ", so some parameters stay as they are")
                         << ":\n"
                         << names << '\n';
  for (const std::string &warning : report.warnings)
    WithColor::warning() << file << ": " << warning << '\n';
  for (const auto &[table, merge] : report.merges)
    if (merge.added + merge.kept != 0)
      WithColor::note() << file << ": table " << quoteText(table) << " has "
                        << merge.replaced + merge.added + merge.kept
                        << " keys: " << merge.replaced << " replaced, "
                        << merge.added << " added, " << merge.kept << " kept\n";
}

Progress Checkpoints::getProgress(const char *label) const {
  return isFirstRank ? showProgress(label) : Progress();
}

Result<> Checkpoints::load(BallastStore *store) {
  for (const auto &[tag, checkpoint] : std::exchange(inputs, {})) {
    Result<LoadReport> report = loadCheckpoint(
        store, checkpoint,
        {tag, cast, strict, map, getProgress("loading"), verify});
    if (!report)
      return report.failure();
    if (isFirstRank)
      printReport(*report, checkpoint.path, tag.has_value());
  }
  return output.empty() ? Result<>() : checkSave(store, output);
}

Result<> Checkpoints::waitForSave() {
  return background.valid() ? background.get() : Result<>();
}

Result<> Checkpoints::saveIfDue(BallastStore *store, long long calls) {
  if (saveEvery == 0 || calls == 0 || calls % saveEvery != 0)
    return {};
  if (Result<> saved = waitForSave(); !saved)
    return saved;
  auto started = saveStoreInBackground(store, output, saving);
  if (!started)
    return started.failure();
  background = std::move(*started);
  ++startedSaves;
  return {};
}

Result<> Checkpoints::save(BallastStore *store) {
  if (output.empty())
    return {};
  // The last save is tried even if the one before it failed.
  Result<> earlier = waitForSave();
  for (int64_t index = 0; index < ballastStoreParameterCount(store); ++index)
    if (BallastParameterInfo parameter = ballastStoreParameter(store, index);
        !parameter.hasValue && isFirstRank)
      WithColor::warning()
          << "parameter " << quoteText(parameter.name)
          << " was never restored, and is saved with no value\n";
  SaveOptions options = saving;
  options.progress = getProgress("saving");
  Result<> saved = saveStore(store, output, options);
  return !earlier && saved ? earlier : saved;
}
