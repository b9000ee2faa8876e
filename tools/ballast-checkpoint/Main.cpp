//===- Main.cpp - Inspect, convert and compare checkpoints ----------------===//
//
// Parses the command line, opens the first file as the flags say, and runs one
// of the commands in `usage`. This tool links neither MLIR nor LLVM, so
// that it exists in builds without the compiler, and therefore parses its own
// flags.
//
//===----------------------------------------------------------------------===//

#include "Checkpoint/Save/Write.h"
#include "CommandLine/CheckpointFlags.h"
#include "CommandLine/OutputFiles.h"
#include "CommandLine/ProgressBar.h"
#include "Commands.h"
#include "Patches.h"
#include "Support/Escape.h"

#include <algorithm>
#include <array>
#include <iostream>

using namespace ballast;

static constexpr std::string_view usage =
    R"(usage: ballast-checkpoint list FILE [OPTIONS]
       ballast-checkpoint convert IN OUT.safetensors [OPTIONS]
       ballast-checkpoint diff FIRST SECOND [OPTIONS]
       ballast-checkpoint declare FILE [OPTIONS]
       ballast-checkpoint changes FIRST SECOND PATCH [OPTIONS]
       ballast-checkpoint apply FIRST PATCH OUT.safetensors [OPTIONS]

  list     Show each tensor's type, shape, size and name. It reads no data.
           Of a patch, it shows the size of each tensor's changes.
  convert  Write IN as safetensors. OUT is replaced whole or not at all, and may
           be IN itself.
  diff     Show the tensors that differ. Exits with 1 if any do, and 2 on error.
  declare  Print the ballast.parameter ops for a program that loads FILE.
  changes  Write the patch that turns FIRST into SECOND.
  apply    Write FIRST, with PATCH applied, as convert does.

An input is a safetensors, PyTorch, .npy or .npz file, the index.json of a
sharded checkpoint, or a folder that holds one checkpoint, such as that of
torch.distributed.checkpoint.

  --json                 Print one JSON object.
  --rename OLD=NEW       Replace a prefix of names. It may be repeated.
  --cast DTYPE           Read floating-point tensors as DTYPE, such as BF16.
  --keys TENSOR=FILE     Name a tensor's rows by the JSON list in FILE.
  --skip-unknown         Leave out tensors that need unknown code or types.
  --tag NAME             Read a saved tag in place of the parameters.
  --no-tags              Leave out saved tags.
  --max-shard-size SIZE  For convert and apply: shard above a size such as 5GB.

In diff, --keys and --tag apply to FIRST, and in changes --tag does. Put --
before a name that starts with -.
)";

namespace {
struct Flags {
  /// The arguments that are not options: the command, and then its files.
  std::vector<std::string> words;
  ReadFlags reading;
  std::optional<BallastElement> cast;
  std::optional<std::string> tag;
  int64_t maxShardBytes = 0;
  bool json = false, help = false;
};
} // namespace

static Failure misuse(const std::string &cause) {
  return {cause + "; see 'ballast-checkpoint --help'"};
}

/// Accepts the names of safetensors, and also "bfloat16", "float32" and "fp16",
/// in any case.
static Result<BallastElement> parseElement(const std::string &text) {
  std::string name;
  for (unsigned char letter : text)
    name += static_cast<char>(std::toupper(letter));
  for (auto [theirs, ours] :
       {std::pair{"BFLOAT", "BF"}, {"FLOAT", "F"}, {"FP", "F"}})
    if (name.starts_with(theirs))
      name.replace(0, std::string_view(theirs).size(), ours);
  BallastElement element;
  if (ballastElementFromName(name.c_str(), &element))
    return element;
  return Failure{"--cast takes a type such as F32, F16 or BF16, not " +
                 quoteText(text)};
}

static Result<> setOption(Flags &flags, std::string_view name,
                          const std::string &value) {
  if (name == "--rename") {
    flags.reading.renamings.push_back(value);
  } else if (name == "--keys") {
    flags.reading.keyLists.push_back(value);
  } else if (name == "--tag") {
    flags.tag = value;
  } else if (name == "--cast") {
    Result<BallastElement> element = parseElement(value);
    if (!element)
      return element.failure();
    flags.cast = *element;
  } else {
    Result<int64_t> size = parseByteSize("--max-shard-size", value);
    if (!size)
      return size.failure();
    flags.maxShardBytes = *size;
  }
  return {};
}

static Result<> parseFlags(std::span<char *> arguments, Flags &flags) {
  constexpr std::string_view withValues[] = {"--rename", "--keys", "--tag",
                                             "--cast", "--max-shard-size"};
  bool optionsEnded = false;
  for (size_t at = 0; at < arguments.size(); ++at) {
    std::string argument = arguments[at];
    std::string name = argument.substr(0, argument.find('='));
    if (optionsEnded || !argument.starts_with('-')) {
      flags.words.push_back(argument);
    } else if (argument == "--") {
      optionsEnded = true;
    } else if (argument == "--json") {
      flags.json = true;
    } else if (argument == "--skip-unknown") {
      flags.reading.options.skipUnknown = true;
    } else if (argument == "--no-tags") {
      flags.reading.options.withTags = false;
    } else if (argument == "--help" || argument == "-h") {
      flags.help = true;
    } else if (std::ranges::count(withValues, name) == 0) {
      return misuse("unknown option " + quoteText(argument));
    } else if (name == argument && at + 1 == arguments.size()) {
      return misuse(name + " needs a value");
    } else if (Result<> set = setOption(flags, name,
                                        name == argument
                                            ? arguments[++at]
                                            : argument.substr(name.size() + 1));
               !set) {
      return set;
    }
  }
  return {};
}

static void warn(std::span<const std::string> warnings) {
  for (const std::string &warning : warnings)
    std::cerr << "warning: " << warning << '\n';
}

static Result<Checkpoint> open(const std::string &path, const Flags &flags) {
  Result<Checkpoint> checkpoint = flags.reading.open(path);
  if (!checkpoint)
    return checkpoint;
  if (Result<> valid = normalizeKeys(*checkpoint); !valid)
    return valid.failure();
  if (flags.cast)
    if (Result<> cast = castFloats(*checkpoint, *flags.cast); !cast)
      return cast.failure();
  warn(checkpoint->warnings);
  if (!flags.tag)
    return checkpoint;
  auto tag = std::ranges::find(checkpoint->tags, *flags.tag, &SavedTag::name);
  if (tag == checkpoint->tags.end())
    return Failure{quoteText(path) + " has no saved tag " +
                   quoteText(*flags.tag)};
  return selectTag(*checkpoint, *tag);
}

static Result<> convert(const Checkpoint &checkpoint, const Flags &flags) {
  const std::string &path = flags.words.back();
  if (Result<> spared = checkSparesInputs(path, flags.reading.listKeyFiles());
      !spared)
    return spared;
  if (Result<> written =
          writeCheckpoint(path, checkpoint,
                          {.maxShardBytes = flags.maxShardBytes,
                           .withTags = flags.reading.options.withTags,
                           .repeatTies = true,
                           .progress = showProgress("converting")});
      !written)
    return written;
  if (flags.json)
    std::cout << formatList(checkpoint, true);
  return {};
}

static Result<> declare(const Checkpoint &checkpoint, bool json) {
  std::vector<std::string> warnings;
  Result<std::string> text = formatDeclarations(checkpoint, warnings);
  if (!text)
    return text.failure();
  warn(warnings);
  std::cout << (json ? "{\"mlir\": " + quoteJson(*text) + "}\n" : *text);
  return {};
}

static Result<> diff(const Checkpoint &first, Flags flags, bool &differs) {
  flags.tag.reset();
  flags.reading.keyLists.clear();
  Result<Checkpoint> second = open(flags.words[2], flags);
  if (!second)
    return second.failure();
  Result<Comparison> comparison =
      compare(first, *second, flags.json, showProgress("comparing"));
  if (!comparison)
    return comparison.failure();
  std::cout << comparison->text;
  differs = comparison->differs;
  return {};
}

static Result<> changes(const Checkpoint &first, Flags flags) {
  const std::string &path = flags.words[3];
  if (Result<> allowed = checkPatchDestination(path); !allowed)
    return allowed;
  flags.tag.reset();
  Result<Checkpoint> second = open(flags.words[2], flags);
  Result<Patch> patch =
      second ? findChanges(first, *second, showProgress("comparing"))
             : second.failure();
  Result<> written = patch ? writePatch(path, *patch) : patch.failure();
  if (written && flags.json)
    std::cout << formatPatch(*patch, true);
  return written;
}

static Result<> applyTo(const Checkpoint &first, const Flags &flags) {
  Result<Patch> patch = readPatch(flags.words[2]);
  if (Result<> spared =
          patch ? checkSparesInputs(flags.words[3], {&flags.words[2], 1})
                : patch.failure();
      !spared)
    return spared;
  Result<Checkpoint> patched =
      applyPatch(*patch, first, showProgress("checking"));
  if (!patched)
    return patched.failure();
  warn(patched->warnings);
  return convert(*patched, flags);
}

static Result<> listPatch(const Flags &flags) {
  if (flags.cast || flags.tag || !flags.reading.renamings.empty() ||
      !flags.reading.keyLists.empty())
    return misuse("--cast, --keys, --rename and --tag are not for a patch");
  Result<Patch> patch = readPatch(flags.words[1]);
  if (!patch)
    return patch.failure();
  std::cout << formatPatch(*patch, flags.json);
  return {};
}

static Result<> run(const Flags &flags, bool &differs) {
  if (flags.help) {
    std::cout << usage;
    return {};
  }
  if (flags.words.empty())
    return misuse("expected 'list', 'convert', 'diff', 'declare', 'changes' or "
                  "'apply'");
  const std::string &command = flags.words[0];
  const std::map<std::string, size_t> fileCounts = {
      {"list", 1}, {"declare", 1}, {"convert", 2},
      {"diff", 2}, {"changes", 3}, {"apply", 3}};
  if (!fileCounts.contains(command))
    return misuse("unknown command " + quoteText(command));
  if (size_t files = fileCounts.at(command); flags.words.size() != 1 + files)
    return misuse(
        quoteText(command) + " takes " +
        std::array{"one file", "two files", "three files"}[files - 1]);
  if (command != "convert" && command != "apply" && flags.maxShardBytes != 0)
    return misuse("--max-shard-size is for 'convert' and 'apply'");
  if (command == "list" && isPatchFile(flags.words[1]))
    return listPatch(flags);

  Result<Checkpoint> checkpoint = open(flags.words[1], flags);
  if (!checkpoint)
    return checkpoint.failure();
  if (command == "convert")
    return convert(*checkpoint, flags);
  if (command == "diff")
    return diff(*checkpoint, flags, differs);
  if (command == "changes")
    return changes(*checkpoint, flags);
  if (command == "apply")
    return applyTo(*checkpoint, flags);
  if (command == "declare")
    return declare(*checkpoint, flags.json);
  std::cout << formatList(*checkpoint, flags.json);
  return {};
}

int main(int argc, char **argv) {
  ignoreFileSizeSignal();
  Flags flags;
  bool differs = false;
  Result<> done = parseFlags({argv + 1, argv + argc}, flags);
  try {
    if (done)
      done = run(flags, differs);
  } catch (const std::bad_alloc &) {
    done = Failure{"out of memory"};
  }
  if (done && !std::cout.flush())
    done = Failure{"cannot write to standard output"};
  if (done)
    return differs ? 1 : 0;
  std::cerr << "error: " << done.error() << '\n';
  return !flags.words.empty() && flags.words[0] == "diff" ? 2 : 1;
}
