//===- SaveTest.cpp - Layout and atomicity --------------------------------===//

#include "ballast/Checkpoint/Save.h"
#include "test/Checkpoint/Scratch.h"
#include "test/Checkpoint/Tensors.h"

#include <csignal>
#include <random>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <thread>

using namespace ballast;
using namespace std::literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::SizeIs;
namespace fs = std::filesystem;

namespace {
class Save : public Scratch {
protected:
  Result<> save(std::vector<StoredTensor> tensors,
                const SaveOptions &options = {}) {
    Checkpoint checkpoint;
    checkpoint.tensors = std::move(tensors);
    return writeCheckpoint(path("out"), checkpoint, options);
  }
  Checkpoint load(const char *name = "out") {
    Result<Checkpoint> opened = openCheckpoint(path(name));
    EXPECT_TRUE(opened) << opened.error();
    return opened ? *opened : Checkpoint();
  }

  /// Three tensors and a tag, all full of `step`.
  Result<> saveStep(int step, bool inShards, Progress progress = {}) {
    auto full = [&](const char *name) {
      return floats(name, {2}, {float(step), float(step)});
    };
    Checkpoint checkpoint = checkpointOf({full("a"), full("b"), full("c")});
    checkpoint.tags.push_back({"t", checkpointOf({full("d")}), {}});
    return writeCheckpoint(
        path("out"), checkpoint,
        {.maxShardBytes = inShards ? 8 : 0, .progress = std::move(progress)});
  }
  /// Checks that all of the checkpoint is of one step.
  int loadStep(const char *name = "out") {
    Checkpoint checkpoint = load(name);
    EXPECT_THAT(checkpoint.tensors, SizeIs(3));
    std::string first = valuesOf(&checkpoint.tags.at(0).values.tensors.at(0));
    for (const StoredTensor &tensor : checkpoint.tensors)
      EXPECT_EQ(valuesOf(&tensor), first);
    return std::stoi(first.substr(1));
  }

  const StoredTensor pair = floats("w", {2}, {1, 2});
};
} // namespace

static StoredTensor bytesOf(std::string name, BallastElement element,
                            std::vector<int64_t> shape,
                            const std::string &bytes) {
  return tensorOf<char>(std::move(name), element, std::move(shape),
                        {bytes.begin(), bytes.end()});
}

/// The checksums are those of libxxhash.
TEST_F(Save, WritesTheFormatByteForByte) {
  ASSERT_TRUE(save({bytesOf("a", BallastElementU8, {1}, "x"),
                    bytesOf("b", BallastElementI16, {}, "yz")}));
  EXPECT_EQ(read("out"),
            safetensorsBytes(
                R"({"__metadata__":{"ballast_checksums" :")"
                R"(9e0c2832:65536:e59531a980b2cd11",)"
                R"("ballast_format_version":"2","format":"pt"},)"
                R"("b":{"dtype":"I16","shape":[],"data_offsets":[0, 2]},)"
                R"("a":{"dtype":"U8","shape":[1],"data_offsets":[2, 3]}}  )",
                "yzx"));
}

TEST_F(Save, EveryTypeAndAnyNameRoundTrips) {
  std::vector<StoredTensor> tensors = {floats("", {}, {1}),
                                       floats("a\0\"\\\n"s, {0, 5}, {}),
                                       floats("重み😀", {1}, {2})};
  for (int number = 0; number <= BallastElementC32; ++number) {
    auto element = BallastElement(number);
    for (int64_t size : {3, 4}) {
      std::string bytes(size * ballastElementBytes(element), 1);
      bytes.back() = element == BallastElementBool ? 0 : 7;
      tensors.push_back(
          bytesOf(ballastElementName(element) + ("." + std::to_string(size)),
                  element, {size}, bytes));
    }
  }
  ASSERT_TRUE(save(tensors));
  Checkpoint loaded = load();
  ASSERT_EQ(loaded.tensors.size(), tensors.size());
  for (const StoredTensor &wanted : tensors) {
    EXPECT_EQ(valuesOf(loaded.find(wanted.name)), valuesOf(&wanted));
    EXPECT_EQ(loaded.find(wanted.name)->element, wanted.element);
  }
}

TEST_F(Save, KeepsSharingKeysAndMetaTensors) {
  StoredTensor base = floats("base", {2, 2}, {1, 2, 3, 4}), keyed = pair;
  keyed.keys = std::make_shared<std::string>(R"(["x",[1,2]])");
  Checkpoint original = checkpointOf(
      {base, viewOf(base, "tie", 0, {2, 2}, {2, 1}),
       viewOf(base, "column", 1, {2}, {2}), keyed,
       StoredTensor{"meta", BallastElementF16, {1 << 20, 1 << 20}}});
  for (auto [repeatTies, shardBytes] : {std::pair{false, 0}, {true, 8}}) {
    ASSERT_TRUE(
        writeCheckpoint(path("out"), original, {shardBytes, true, repeatTies}));
    Checkpoint loaded = load();
    ASSERT_EQ(loaded.tensors.size(), original.tensors.size());
    for (const StoredTensor &wanted : original.tensors) {
      EXPECT_EQ(valuesOf(loaded.find(wanted.name)), valuesOf(&wanted));
      EXPECT_EQ(loaded.find(wanted.name)->sharing, wanted.sharing);
    }
    EXPECT_EQ(areOneTensor(*loaded.find("tie"), *loaded.find("base")),
              !repeatTies);
    EXPECT_EQ(loaded.find("column")->sharing,
              (Sharing{"base", false, 4, 1, {2}}));
    EXPECT_EQ(*loaded.find("w")->keys, *keyed.keys);
  }
}

TEST_F(Save, GivenMetadataWins) {
  ASSERT_TRUE(save({}, {.metadata = {{"format", "np"}}}));
  EXPECT_THAT(load().metadata, ElementsAre(testing::Pair("format", "np")));
}

TEST_F(Save, ReplacesACheckpointThatIsOpen) {
  ASSERT_TRUE(saveStep(1, true));
  Checkpoint before = load();
  ASSERT_TRUE(saveStep(2, true));
  EXPECT_EQ(valuesOf(before.find("c")), "[1.0, 1.0]");
  EXPECT_EQ(loadStep(), 2);
}

TEST_F(Save, LeavesNoFileOfTheCheckpointThatItReplaces) {
  int step = 0;
  for (bool inShards : {false, true, true, false, false}) {
    ASSERT_TRUE(saveStep(++step, inShards));
    EXPECT_EQ(loadStep(), step);
    EXPECT_THAT(fileNames(), SizeIs(inShards ? 5 : 2));
  }
}

TEST_F(Save, KeepsTheTagsOfACheckpointThatWasMovedAside) {
  ASSERT_TRUE(saveStep(1, false));
  fs::rename(path("out"), path("previous"));
  ASSERT_TRUE(saveStep(2, false));
  EXPECT_THAT(openCheckpoint(path("previous"))->tags, SizeIs(1));

  fs::create_directory(path("elsewhere"));
  fs::rename(path("previous"), path("elsewhere/alone"));
  EXPECT_THAT(openCheckpoint(path("elsewhere/alone"))->warnings,
              ElementsAre(HasSubstr("left out the tags from 't' on")));
}

TEST_F(Save, ReplacesALinkAndKeepsItsTargetWhole) {
  for (bool wasSharded : {false, true}) {
    for (bool inShards : {false, true}) {
      std::string ending = wasSharded ? ".index.json" : "";
      ASSERT_TRUE(saveStep(1, wasSharded));
      fs::rename(path("out" + ending), path("target" + ending));
      fs::permissions(path("target" + ending), fs::perms(0440));
      fs::create_symlink("target" + ending, path("out" + ending));
      ASSERT_TRUE(saveStep(2, inShards));
      EXPECT_EQ(loadStep(), 2);
      EXPECT_EQ(loadStep("target"), 1);
      EXPECT_EQ(fs::symlink_status(path(inShards ? "out.index.json" : "out"))
                    .permissions(),
                fs::perms(0640));
      fs::remove(path("target" + ending));
    }
  }
}

TEST_F(Save, ALinkToTheDestinationKeepsNoOldFileAlive) {
  fs::create_symlink("out", path("latest"));
  ASSERT_TRUE(saveStep(1, false));
  ASSERT_TRUE(saveStep(2, false));
  EXPECT_EQ(loadStep("latest"), 2);
  EXPECT_THAT(fileNames(), SizeIs(3));
}

TEST_F(Save, FilesStayWhileAnyCopyOfTheirHeadDoes) {
  for (bool inShards : {false, true}) {
    std::string head = inShards ? "out.index.json" : "out";
    ASSERT_TRUE(saveStep(1, inShards));
    for (const char *copy : {"out.bak", "best"})
      fs::copy_file(path(head), path(copy));
    ASSERT_TRUE(writeCheckpoint(path("out.bak"), {}));
    EXPECT_EQ(loadStep(), 1);
    ASSERT_TRUE(saveStep(2, inShards));
    EXPECT_EQ(loadStep("best"), 1);

    ASSERT_TRUE(writeCheckpoint(path("best"), {}));
    EXPECT_THAT(fileNames(), SizeIs(inShards ? 7 : 4));
    for (const char *copy : {"out.bak", "best"})
      fs::remove(path(copy));
  }
}

TEST_F(Save, FilesStayForACopyOfTheirIndexInUtf16) {
  ASSERT_TRUE(saveStep(1, true));
  std::string utf16 = "\xFF\xFE";
  std::ifstream index(path("out.index.json"));
  for (char letter = 0; index.get(letter);)
    utf16 += {letter, '\0'};
  write("best", utf16);
  ASSERT_TRUE(saveStep(2, true));
  EXPECT_EQ(loadStep("best"), 1);
}

TEST_F(Save, FilesStayForACopyOfTheirIndexInACodePage) {
  ASSERT_TRUE(saveStep(1, true));
  std::ifstream index(path("out.index.json"));
  std::string text(std::istreambuf_iterator<char>(index), {});
  write("best", "{\"caf\xE9\": 1," + text.substr(1));
  ASSERT_TRUE(saveStep(2, true));
  write("best", text);
  EXPECT_EQ(loadStep("best"), 1);
}

TEST_F(Save, RefusesTheNameOfAnotherCheckpointsFile) {
  ASSERT_TRUE(saveStep(1, true));
  for (const std::string &name : fileNames())
    if (name != "out.index.json")
      EXPECT_THAT(errorOf(writeCheckpoint(path(name), {})),
                  HasSubstr("of another checkpoint"));
  EXPECT_EQ(loadStep(), 1);
}

TEST_F(Save, TidiesUpAfterAKillBetweenAnyTwoStepsOfACommit) {
  // Each state is the new checkpoint with some files of the old one put back.
  for (bool wasSharded : {false, true}) {
    for (unsigned kept : {1, 2, 3, 6, 15, 16, 31}) {
      ASSERT_TRUE(saveStep(1, wasSharded));
      std::map<std::string, std::string> old;
      for (const std::string &name : fileNames())
        old[name] = read(name);
      ASSERT_TRUE(saveStep(2, !wasSharded));
      for (unsigned bit = 1; const auto &[name, bytes] : old)
        if (kept & std::exchange(bit, bit * 2))
          write(name, bytes);
      ASSERT_TRUE(saveStep(3, false));
      EXPECT_THAT(fileNames(), SizeIs(2));
    }
  }
}

TEST_F(Save, AFolderOpensWhileASingleFileHidesAnIndex) {
  Checkpoint two = checkpointOf({pair, floats("x", {}, {1})});
  ASSERT_TRUE(writeCheckpoint(path("run.safetensors"), checkpointOf({pair})));
  std::string single = read("run.safetensors");
  ASSERT_TRUE(writeCheckpoint(path("run.safetensors"), two, {8}));
  write("run.safetensors", single);
  EXPECT_THAT(openCheckpoint(directory)->tensors, SizeIs(1));
}

TEST_F(Save, AChildThatOutlivesAKilledSaveHoldsNoLockOfIt) {
  int alive[2], started[2];
  ASSERT_EQ(::pipe(alive) + ::pipe(started), 0);
  pid_t saver = ::fork();
  if (saver == 0)
    ::_exit(bool(saveStep(1, false, [&](int64_t, int64_t) {
      if (char byte = 0; ::fork() == 0) {
        ::close(alive[1]);
        ::_exit(::write(started[1], &byte, 1) + ::read(alive[0], &byte, 1));
      }
      ::raise(SIGKILL);
    })));
  char byte = 0;
  ASSERT_EQ(::read(started[0], &byte, 1), 1);
  ::waitpid(saver, nullptr, 0);
  EXPECT_TRUE(saveStep(2, false));
  EXPECT_THAT(fileNames(), SizeIs(2));
  for (int end : {alive[0], alive[1], started[0], started[1]})
    ::close(end);
}

TEST_F(Save, MoreShardsThanDescriptorsOpenAndOutliveTheirNames) {
  std::vector<StoredTensor> tensors;
  tensors.reserve(100);
  for (int index = 100; index < 200; ++index)
    tensors.push_back(longs(std::to_string(index), {}, {index}));
  rlimit before;
  ASSERT_EQ(::getrlimit(RLIMIT_NOFILE, &before), 0);
  rlimit small = {64, before.rlim_max};
  ASSERT_EQ(::setrlimit(RLIMIT_NOFILE, &small), 0);
  EXPECT_TRUE(save(tensors, {.maxShardBytes = 8}));
  Checkpoint opened = load();
  ::setrlimit(RLIMIT_NOFILE, &before);
  ASSERT_THAT(opened.tensors, SizeIs(100));

  EXPECT_EQ(valuesOf(opened.find("198")), "198");
  fs::resize_file(opened.source.files.back(), 1);
  EXPECT_THAT(valuesOf(opened.find("199")), HasSubstr("truncated"));
  ASSERT_TRUE(save({}));
  for (const StoredTensor &tensor : std::span(opened.tensors).first(99))
    EXPECT_EQ(valuesOf(&tensor), tensor.name);
}

TEST_F(Save, RunningOutOfSpaceLeavesTheOldCheckpoint) {
  for (bool inShards : {false, true}) {
    ASSERT_TRUE(saveStep(1, inShards));
    std::vector<std::string> names = fileNames();
    // A size limit fails a write part of the way through, as a full disk does.
    rlimit before;
    ASSERT_EQ(::getrlimit(RLIMIT_FSIZE, &before), 0);
    rlimit small = {4096, before.rlim_max};
    auto handler = std::signal(SIGXFSZ, SIG_IGN);
    ASSERT_EQ(::setrlimit(RLIMIT_FSIZE, &small), 0);
    Result<> saved = save({pair, floats("x", {2000}, std::vector(2000, 0.0F))},
                          {.maxShardBytes = inShards ? 8 : 0});
    ::setrlimit(RLIMIT_FSIZE, &before);
    std::signal(SIGXFSZ, handler);

    EXPECT_EQ(errorOf(saved),
              "cannot write '" + path("out") + "': File too large");
    EXPECT_EQ(loadStep(), 1);
    EXPECT_THAT(fileNames(), testing::UnorderedElementsAreArray(names));
  }
}

TEST_F(Save, AKillDuringEachWriteLeavesTheOldCheckpointAndIsTidiedUp) {
  for (bool inShards : {false, true}) {
    for (int64_t fatal : {8, 16, 24, 32}) {
      ASSERT_TRUE(saveStep(1, inShards));
      EXPECT_THAT(fileNames(), SizeIs(inShards ? 5 : 2));
      pid_t child = ::fork();
      if (child == 0)
        ::_exit(bool(saveStep(2, fatal % 16 == 0, [&](int64_t done, int64_t) {
          if (done == fatal)
            ::raise(SIGKILL);
        })));
      int status = 0;
      ::waitpid(child, &status, 0);
      ASSERT_TRUE(WIFSIGNALED(status));
      EXPECT_EQ(loadStep(), 1);
    }
  }
}

TEST_F(Save, AKillAtAnyMomentLeavesAWholeCheckpoint) {
  ASSERT_TRUE(saveStep(0, true));
  std::mt19937 random(1);
  for (int round = 0; round < 60; ++round) {
    pid_t child = ::fork();
    if (child == 0) {
      for (int step = 1; saveStep(step, (step + round) % 3 != 0);)
        ++step;
      ::_exit(1);
    }
    std::this_thread::sleep_for(std::chrono::microseconds(random() % 15000));
    ::kill(child, SIGKILL);
    int status = 0;
    ::waitpid(child, &status, 0);
    ASSERT_TRUE(WIFSIGNALED(status));
    loadStep();
  }
  ASSERT_TRUE(saveStep(0, false));
  EXPECT_THAT(fileNames(), SizeIs(2));
}

TEST_F(Save, TwoSaversAndAReaderShareOnePath) {
  ASSERT_TRUE(saveStep(0, true));
  auto saver = [&](int first) {
    for (int step = first; step < first + 30; ++step)
      EXPECT_EQ(errorOf(saveStep(step, step % 3 != 0)), "no error");
  };
  auto one = std::async(saver, 100), other = std::async(saver, 200);
  while (other.wait_for(1ms) != std::future_status::ready)
    loadStep();
  one.wait();
  EXPECT_THAT(loadStep(), testing::AnyOf(129, 229));
  EXPECT_THAT(fileNames(), SizeIs(loadStep() % 3 != 0 ? 5 : 2));
}

TEST_F(Save, AnOldFileMayGoWhileTheDestinationIsChecked) {
  auto other = std::async(std::launch::async, [&] {
    for (int round = 0; round < 5000; ++round)
      fs::remove(write("out", "old"));
  });
  do
    ASSERT_EQ(errorOf(checkDestination(path("out"))), "no error");
  while (other.wait_for(0ms) != std::future_status::ready);
}

TEST_F(Save, AnUnreadableSourceLeavesTheOldFile) {
  ASSERT_TRUE(writeCheckpoint(path("in"), checkpointOf({pair})));
  Result<Checkpoint> source = openCheckpoint(path("in"));
  fs::resize_file(path("in"), 1);
  EXPECT_THAT(errorOf(writeCheckpoint(write("out", "old"), *source)),
              HasSubstr("tensor 'w': the file was truncated"));
  EXPECT_EQ(read("out"), "old");
  EXPECT_THAT(fileNames(), SizeIs(2));
}

TEST_F(Save, RefusesWhatTheFormatCannotHold) {
  EXPECT_THAT(errorOf(save({pair, pair})), HasSubstr("appears twice"));
  EXPECT_THAT(errorOf(save({floats("__metadata__", {}, {1})})),
              HasSubstr("reserves"));
  EXPECT_THAT(errorOf(save({floats("\xC0\x80", {}, {1})})),
              HasSubstr(R"('\xc0\x80': its name is not UTF-8)"));
  EXPECT_THAT(errorOf(save({}, {.metadata = {{"k", "\xFF"}}})),
              HasSubstr("not UTF-8"));
  EXPECT_THAT(errorOf(save({}, {.metadata = {{"ballast", "mine"}}})),
              HasSubstr("reserves the metadata entry"));
  EXPECT_THAT(errorOf(save({floats("w", {-1}, {})})), HasSubstr("[?]"));
  EXPECT_THAT(errorOf(save({floats("w", {2}, {1})})),
              HasSubstr("outside its storage"));
  EXPECT_THAT(errorOf(save({viewOf(pair, "w", 0, {1 << 30}, {0})})),
              HasSubstr("repeat elements more than the limit"));
  EXPECT_THAT(fileNames(), ElementsAre());
}

TEST_F(Save, ReplacesOnlyRegularFiles) {
  ASSERT_EQ(::mkfifo(path("out").c_str(), 0600), 0);
  EXPECT_THAT(errorOf(save({pair})), HasSubstr("pipe"));
  EXPECT_TRUE(fs::is_fifo(path("out")));
  EXPECT_THAT(errorOf(writeCheckpoint(path("absent/out"), {})),
              HasSubstr("there is no folder"));
  EXPECT_TRUE(writeCheckpoint(directory, {}));
  EXPECT_TRUE(fs::exists(path("model.safetensors")));
}
