//===- LoadTest.cpp - Between checkpoints and stores ----------------------===//

#include "ballast/Checkpoint/Load.h"
#include "Runtime/API/AsResult.h"
#include "ballast/Checkpoint/Save.h"
#include "ballast/Runtime/Program.h"
#include "test/Checkpoint/Scratch.h"
#include "test/Checkpoint/Tensors.h"

#include <numeric>

using namespace ballast;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

static std::string parameter(const std::string &name, const std::string &shape,
                             const std::string &more = "",
                             const std::string &element = "F32") {
  return R"({"name":")" + name + R"(","element":")" + element +
         R"(","shape":)" + shape + (more.empty() ? "" : ",") + more + "}";
}

namespace {
class Load : public Scratch {
protected:
  ~Load() override { ballastStoreRelease(store); }

  /// Starts again with a new store.
  void declare(const std::vector<std::string> &parameters,
               const std::string &tags = "") {
    std::string list;
    for (const std::string &one : parameters)
      list += (list.empty() ? "" : ",") + one;
    std::string manifest = R"({"version":1,"device":"host","parameters":[)" +
                           list + R"(],"tags":[)" + tags + "]}";
    ballastStoreRelease(store);
    ASSERT_TRUE(asResult(ballastStoreCreateHost(2, &store)));
    BallastProgram *program = nullptr;
    ASSERT_EQ(errorOf(asResult(ballastProgramLoad(store, manifest.c_str(),
                                                  nullptr, &program))),
              "no error");
    ballastProgramRelease(program);
  }
  Result<LoadReport> load(std::vector<StoredTensor> tensors,
                          const LoadOptions &options = {}) {
    return loadCheckpoint(store, checkpointOf(std::move(tensors)), options);
  }
  std::string live(const char *name, const char *tag = nullptr) {
    BallastTensor value{};
    Result<> read = asResult(tag ? ballastStorePeek(store, tag, name, &value)
                                 : ballastStoreRead(store, name, &value));
    return read ? formatTensorJson(value) : read.error();
  }

  BallastStore *store = nullptr;
  const std::string viewed =
      parameter("all", "[5]",
                R"("views":[{"name":"low","shape":[2],"offset":0,"strides":[1]},
                  {"name":"odd","shape":[2],"offset":1,"strides":[2]}])");
};
} // namespace

TEST_F(Load, ReportsEveryMismatchAtOnceAndChangesNothing) {
  declare({parameter("fits", "[1]"), parameter("encoder.weight", "[1]"),
           parameter("head.bias", "[1]"), parameter("shape", "[2]"),
           parameter("type", "[1]"), parameter("zebra", "[1]")});
  EXPECT_EQ(
      errorOf(load({floats("fits", {1}, {1}), floats("encodr.weight", {1}, {1}),
                    floats("module.head.bias", {1}, {1}),
                    floats("shape", {1}, {1}), longs("type", {1}, {1})})),
      R"(cannot load '': it does not fit the parameters:
  mismatched: 'shape' is F32 [1], but the parameter is F32 [2]
  mismatched: 'type' is I64 [1], but the parameter is F32 [1]; --cast converts it
  missing: 'encoder.weight'; did you mean 'encodr.weight'?
  missing: 'head.bias'; did you mean 'module.head.bias', with --rename 'module.='?
  missing: 'zebra'
  unexpected: 'encodr.weight'
  unexpected: 'module.head.bias')");
  EXPECT_THAT(live("fits"), HasSubstr("has no value"));
}

TEST_F(Load, OtherNamesAreAnErrorOnlyIfStrict) {
  declare({parameter("a", "[]"), parameter("b", "[]")});
  std::vector tensors = {floats("a", {}, {1}),
                         StoredTensor{"b", BallastElementF32}};
  for (int index = 0; index < 12; ++index)
    tensors.push_back(floats("x" + std::to_string(index), {}, {0}));
  EXPECT_THAT(errorOf(load(tensors, {.strict = true})),
              HasSubstr("unexpected: 2 more"));
  Result<LoadReport> report = load(tensors);
  EXPECT_THAT(report->missing, ElementsAre("b"));
  EXPECT_EQ(report->unexpected.size(), 12U);
  EXPECT_EQ(live("a"), "1.0");
}

TEST_F(Load, RenamesByTheLongestPrefixAndCasts) {
  declare({parameter("a", "[2]", "", "BF16"), parameter("out.b", "[1]")});
  Checkpoint file = checkpointOf(
      {floats("m.a", {2}, {1.004F, 3}), longs("m.head.b", {1}, {-7})});
  ASSERT_TRUE(renameTensors(file, {{{"m.", ""}, {"m.head.", "out."}}}));
  ASSERT_TRUE(loadCheckpoint(store, file, {.cast = true}));
  EXPECT_EQ(live("a") + live("out.b"), "[1.0078125, 3.0][-7.0]");
  EXPECT_THAT(errorOf(renameTensors(file, {{{"out.b", "a"}}})),
              HasSubstr("'a': it appears twice"));
  EXPECT_NE(file.find("out.b"), nullptr);
}

TEST_F(Load, ALargeTransposedTensorIsCastOnSeveralThreads) {
  constexpr int64_t rows = 1500, columns = 1001;
  declare({parameter("w", "[1500,1001]", "", "F64")});
  std::vector<float> numbers(rows * columns);
  std::iota(numbers.begin(), numbers.end(), 0.0F);
  ASSERT_TRUE(load(
      {viewOf(floats("", {}, numbers), "w", 0, {rows, columns}, {1, rows})},
      {.cast = true}));
  BallastTensor value{};
  ASSERT_TRUE(asResult(ballastStoreRead(store, "w", &value)));
  for (int64_t at = 0; at < rows * columns; ++at)
    ASSERT_EQ(static_cast<double *>(value.data)[at],
              numbers[at % columns * rows + at / columns]);
}

TEST_F(Load, ViewsFillTheirParameter) {
  declare({viewed});
  StoredTensor storage = floats("", {6}, {9, 1, 2, 3, 4, 5});
  ASSERT_TRUE(load({viewOf(storage, "low", 1, {2}, {1}),
                    viewOf(storage, "odd", 2, {2}, {2})}));
  EXPECT_EQ(live("all"), "[1.0, 2.0, 3.0, 4.0, 5.0]");
  ASSERT_TRUE(load({floats("low", {2}, {6, 7}), floats("odd", {2}, {7, 8})}));
  EXPECT_EQ(live("all"), "[6.0, 7.0, 0.0, 8.0, 0.0]");
}

TEST_F(Load, NamesOfOneStorageHaveToAgree) {
  declare({viewed, parameter("a", "[1]", R"("aliases":["b"])")});
  EXPECT_THAT(errorOf(load({floats("a", {1}, {1}), floats("b", {1}, {2})})),
              HasSubstr("'a' and 'b' are one parameter, but have different"));
  EXPECT_THAT(
      errorOf(load({floats("low", {2}, {6, 7}), floats("odd", {2}, {0, 8})})),
      HasSubstr("'low' is a view of 'all', but another tensor has different"));
  EXPECT_THAT(errorOf(load({floats("all", {5}, {1, 2, 3, 4, 5}),
                            floats("odd", {2}, {2, 3})})),
              HasSubstr("'odd' is a view of 'all'"));
  EXPECT_THAT(errorOf(load({floats("low", {2}, {6, 7})})),
              HasSubstr("'odd' is missing, but the other views"));
}

TEST_F(Load, SparseIndicesAreChecked) {
  std::string of = R"("compound":{"name":"s","layout":"csr","shape":[2,3],
                                  "axis":-1,"coalesced":true})";
  declare({parameter("s.crow_indices", "[3]", of, "I64"),
           parameter("s.col_indices", "[-1]", of, "I32"),
           parameter("s.values", "[-1]", of)});
  auto refusal = [&](const std::vector<int64_t> &starts,
                     const std::vector<int64_t> &columns) {
    return errorOf(load({longs("s.crow_indices", {3}, starts),
                         longs("s.col_indices", {std::ssize(columns)}, columns),
                         floats("s.values", {3}, {1, 2, 3})},
                        {.cast = true}));
  };
  EXPECT_THAT(refusal({0, 2, 3}, {0, 3, 1}),
              HasSubstr("'s.col_indices': its element 1 is 3, outside"));
  EXPECT_THAT(refusal({0, 2, 3}, {0, 1, -1}), HasSubstr("is -1, outside"));
  EXPECT_THAT(refusal({0, 2, 3}, {1, 1, 0}), HasSubstr("repeats or is out of"));
  for (const std::vector<int64_t> &starts :
       {std::vector<int64_t>{1, 2, 3}, {0, 4, 3}, {0, -1, 3}, {0, 1, 2}})
    EXPECT_THAT(refusal(starts, {0, 1, 2}), HasSubstr("rise from 0 to 3"));
  EXPECT_THAT(refusal({0, 1, 2}, {0, 1}), HasSubstr("has shape [3], not [2]"));
  EXPECT_THAT(errorOf(load({floats("s.values", {1}, {1})})),
              HasSubstr("its part 's.crow_indices' is missing"));
  EXPECT_THAT(errorOf(load({floats("s", {2, 3}, {1, 2, 3, 4, 5, 6})})),
              HasSubstr("'s' is F32 [2, 3], but the parameter is csr [2, 3]"));
  EXPECT_EQ(refusal({0, 2, 3}, {0, 2, 1}), "no error");
}

TEST(Indices, OfCooAreInRangeAndOrderedIfCoalesced) {
  auto refusal = [](const std::vector<int64_t> &indices, bool isCoalesced) {
    Checkpoint file = checkpointOf(
        {longs("s.indices", {2, 2}, indices), floats("s.values", {2}, {1, 2})},
        {{"s", Layout::Coo, {2, 3}, -1, isCoalesced}});
    return errorOf(
        checkIndices(file.compounds[0], file.partsOf(file.compounds[0])));
  };
  EXPECT_EQ(refusal({0, 1, 2, 0}, true), "no error");
  EXPECT_EQ(refusal({1, 1, 2, 2}, false), "no error");
  EXPECT_THAT(refusal({1, 1, 2, 2}, true), HasSubstr("entry 1 repeats"));
  EXPECT_THAT(refusal({1, 1, 2, 0}, true), HasSubstr("out of order"));
  EXPECT_THAT(refusal({0, 2, 0, 0}, false), HasSubstr("dimension of size 2"));
}

TEST_F(Load, ATableMergesByKeyOrLoadsByPosition) {
  declare({parameter("t", "[-1]", R"("keys":"[\"c\",\"a\"]")")});
  EXPECT_THAT(load({floats("t", {2}, {1, 2})})->warnings,
              ElementsAre("'t' is loaded by position, since it has no keys"));
  EXPECT_THAT(errorOf(load({floats("t", {1}, {1})})),
              HasSubstr("with no keys, a table loads by position"));

  Checkpoint file = checkpointOf({floats("t", {2}, {3, 4})});
  for (auto [text, cause] : {std::pair{R"(["a"])", "it has 1 keys, but"},
                             {R"(["a", "a"])", R"("a")"},
                             {"\xEF\xBB\xBF[\"b\",\r\n\"a\"]", "no error"}})
    EXPECT_THAT(errorOf(attachKeys(file, "t", write("keys.json", text))),
                HasSubstr(cause));
  BallastMerge merge = loadCheckpoint(store, file)->merges.at("t");
  EXPECT_EQ(std::tie(merge.replaced, merge.added, merge.kept),
            std::tuple(1, 1, 1));
  EXPECT_EQ(live("t"), "[4.0, 3.0, 1.0]");
}

TEST_F(Load, IntoATagLeavesTheLiveValuesAlone) {
  declare({parameter("a", "[]"), parameter("b", "[]"), parameter("c", "[]")},
          R"({"name":"ref","covers":[0,1]})");
  ASSERT_TRUE(
      load({floats("a", {}, {1}), floats("b", {}, {2}), floats("c", {}, {3})}));
  Result<LoadReport> report =
      load({floats("a", {}, {4}), longs("c", {1}, {5})}, {.tag = "ref"});
  EXPECT_THAT(report->missing, ElementsAre("b"));
  EXPECT_THAT(report->unexpected, IsEmpty());
  EXPECT_EQ(live("a") + live("a", "ref") + live("b", "ref"), "1.04.02.0");
  EXPECT_THAT(errorOf(load({}, {.tag = "other"})),
              HasSubstr("into tag 'other': no such tag is declared"));
}

TEST_F(Load, AFileThatIsTruncatedMattersOnlyUntilItIsLoaded) {
  declare({parameter("a", "[2]")}, R"({"name":"ref","covers":[0]})");
  ASSERT_TRUE(
      writeCheckpoint(path("f"), checkpointOf({floats("a", {2}, {1, 2})})));
  Result<Checkpoint> file = openCheckpoint(path("f"));
  ASSERT_TRUE(loadCheckpoint(store, *file));
  ASSERT_TRUE(loadCheckpoint(store, *file, {.tag = "ref"}));
  std::filesystem::resize_file(path("f"), 0);
  EXPECT_EQ(live("a"), "[1.0, 2.0]");
  EXPECT_THAT(
      errorOf(loadCheckpoint(store, *file, {.tag = "ref"})),
      AllOf(HasSubstr(path("f")), HasSubstr("'a': the file was trunc")));
  EXPECT_EQ(live("a", "ref"), "[1.0, 2.0]");
}

TEST_F(Load, SavedTagsResumeAndEqualValuesAreWrittenOnce) {
  auto start = [&] {
    declare({parameter("frozen", "[1]"), parameter("w", "[1]")},
            R"({"name":"a","covers":[0,1]},{"name":"b","covers":[0,1]},
               {"name":"empty","covers":[0]},
               {"name":"hash","covers":[0],"verify_only":true})");
  };
  start();
  ASSERT_TRUE(load({floats("frozen", {1}, {1}), floats("w", {1}, {2})}));
  for (const char *tag : {"a", "b", "hash"})
    ASSERT_TRUE(asResult(ballastStoreBackup(store, tag)));
  ASSERT_TRUE(load({floats("w", {1}, {3})}));
  ASSERT_TRUE(saveStore(store, path("f")));

  start();
  Result<Checkpoint> file = openCheckpoint(path("f"));
  ASSERT_EQ(file->tags.size(), 3U);
  const Checkpoint &a = file->tags[0].values, &b = file->tags[1].values;
  EXPECT_TRUE(areOneTensor(*a.find("frozen"), *file->find("frozen")));
  EXPECT_TRUE(areOneTensor(*a.find("w"), *b.find("w")));
  ASSERT_EQ(errorOf(loadCheckpoint(store, *file)), "no error");
  EXPECT_EQ(live("w") + live("w", "b"), "[3.0][2.0]");
  EXPECT_THAT(live("frozen", "empty"), HasSubstr("holds no backup"));
  EXPECT_TRUE(asResult(ballastStoreRestore(store, "hash")));
  EXPECT_TRUE(asResult(ballastStoreRestore(store, "a")));
  EXPECT_EQ(ballastStoreStats(store).restoreBytes, 4);
  EXPECT_EQ(ballastStoreStats(store).snapshotPeakBytes, 8);
  ASSERT_TRUE(load({floats("frozen", {1}, {9})}));
  EXPECT_FALSE(asResult(ballastStoreRestore(store, "hash")));
}

TEST_F(Load, ASaveKeepsWhatTheLoadFromItsPathLeftUnused) {
  StoredTensor w = floats("m.w", {1}, {1});
  Checkpoint original = checkpointOf(
      {w, viewOf(w, "m.tie", 0, {1}, {}), floats("m.head", {1}, {2}),
       longs("s.indices", {1, 1}, {0}), floats("s.values", {1}, {3})},
      {{"s", Layout::Coo, {2}}});
  for (const char *tag : {"known", "dropped", "unknown"})
    original.tags.push_back(
        {tag,
         checkpointOf({floats("m.w", {1}, {4}), floats("m.head", {1}, {5})}),
         {}});
  original.metadata = {{"step", "7"}, {"note", "old"}};
  ASSERT_TRUE(writeCheckpoint(path("f"), original));

  declare({parameter("w", "[1]")},
          R"({"name":"known","covers":[0]},{"name":"dropped","covers":[0]})");
  Result<Checkpoint> file = openCheckpoint(path("f"));
  ASSERT_TRUE(renameTensors(*file, {{{"m.", ""}}}));
  ASSERT_TRUE(loadCheckpoint(store, *file));
  ASSERT_TRUE(load({floats("w", {1}, {9})}));
  ASSERT_TRUE(asResult(ballastStoreDrop(store, "dropped")));
  ASSERT_TRUE(saveStore(store, path("other")));
  EXPECT_EQ(openCheckpoint(path("other"))->tensors.size(), 1U);

  ASSERT_EQ(errorOf(checkSave(store, path("f"))), "no error");
  ASSERT_TRUE(saveStore(store, path("f"), {8, true, false, {{"note", "new"}}}));
  ASSERT_TRUE(saveStoreInBackground(store, directory + "/./f")->get());
  file = openCheckpoint(path("f"));
  EXPECT_EQ(valuesOf(file->find("w")) + valuesOf(file->find("m.head")) +
                valuesOf(file->find("s.values")),
            "[9.0][2.0][3.0]");
  EXPECT_EQ(file->find("m.w"), nullptr);
  EXPECT_NE(file->findCompound("s"), nullptr);
  EXPECT_EQ(file->metadata["step"] + file->metadata["note"], "7new");
  ASSERT_EQ(file->tags.size(), 2U);
  EXPECT_EQ(valuesOf(file->tags[0].values.find("w")) +
                valuesOf(file->tags[0].values.find("m.head")) +
                valuesOf(file->tags[1].values.find("m.w")),
            "[4.0][5.0][4.0]");
}

TEST_F(Load, AnUnusedNameOfAnEmbeddingStaysTiedToTheNewValue) {
  StoredTensor tied = floats("embed.weight", {1}, {1});
  for (const char *name : {"embed.weight", "lm_head.weight"}) {
    ASSERT_TRUE(writeCheckpoint(
        path("f"),
        checkpointOf({tied, viewOf(tied, "lm_head.weight", 0, {1}, {})})));
    declare({parameter(name, "[1]")});
    ASSERT_TRUE(loadCheckpoint(store, *openCheckpoint(path("f"))));
    ASSERT_TRUE(load({floats(name, {1}, {2})}));
    ASSERT_TRUE(saveStore(store, path("f")));
    Result<Checkpoint> file = openCheckpoint(path("f"));
    EXPECT_EQ(valuesOf(file->find("embed.weight")) +
                  valuesOf(file->find("lm_head.weight")),
              "[2.0][2.0]");
  }
}

TEST_F(Load, ASaveThatCannotKeepWhatIsThereIsRefused) {
  Checkpoint original =
      checkpointOf({floats("v", {1}, {1}), floats("w", {1}, {2})});
  original.tags.push_back({"t", checkpointOf({floats("w", {1}, {3})}), {}});
  ASSERT_TRUE(writeCheckpoint(path("f"), original));
  std::string before = read("f");

  // The tag's data would give way to its hashes.
  declare({parameter("w", "[1]")},
          R"({"name":"t","covers":[0],"verify_only":true})");
  ASSERT_TRUE(loadCheckpoint(store, *openCheckpoint(path("f"))));
  EXPECT_THAT(errorOf(saveStore(store, path("f"))), HasSubstr("cannot keep"));

  // The file's own 'w' would give way to what it calls 'v'.
  declare({parameter("w", "[1]")});
  Result<Checkpoint> file = openCheckpoint(path("f"));
  ASSERT_TRUE(renameTensors(*file, {{{"w", "x"}, {"v", "w"}}}));
  ASSERT_TRUE(loadCheckpoint(store, *file));
  EXPECT_THAT(errorOf(checkSave(store, path("f"))), HasSubstr("cannot keep"));

  EXPECT_THAT(errorOf(writeCheckpoint(
                  path("f"), *openCheckpoint(path("f"), {.withTags = false}))),
              HasSubstr("would lose its tag 't'"));
  EXPECT_EQ(read("f"), before);
}

TEST_F(Load, AFailureAnywhereLeavesNoParameterReadable) {
  Checkpoint original =
      checkpointOf({floats("a", {1}, {1}), floats("b", {1}, {2})});
  original.tags.push_back({"t", checkpointOf({floats("b", {1}, {3})}), {}});
  ASSERT_TRUE(writeCheckpoint(path("f"), original));
  for (const std::string &name : fileNames()) {
    std::string intact = read(name), damaged = intact;
    damaged.back() ^= 1;
    auto attempt = [&](const LoadOptions &options) {
      write(name, damaged);
      declare({parameter("a", "[1]"), parameter("b", "[1]")},
              R"({"name":"t","covers":[1]})");
      EXPECT_TRUE(load({floats("a", {1}, {8}), floats("b", {1}, {9})}));
      return errorOf(
          loadCheckpoint(store, *openCheckpoint(path("f")), options));
    };
    EXPECT_THAT(attempt({}), HasSubstr("'b': its data is damaged"));
    EXPECT_THAT((std::array{live("a"), live("b")}),
                testing::Each(HasSubstr("unreadable")));
    EXPECT_FALSE(saveStore(store, path("g")));

    EXPECT_THAT(attempt({.map = true, .verify = true}), HasSubstr("damaged"));
    EXPECT_EQ(live("a") + live("b"), "[8.0][9.0]");
    if (name != "f") {
      EXPECT_THAT(attempt({.map = true}), HasSubstr("damaged"));
      EXPECT_THAT(live("a"), HasSubstr("unreadable"));
    }
    write(name, intact);
    ASSERT_TRUE(loadCheckpoint(store, *openCheckpoint(path("f"))));
    EXPECT_EQ(live("a") + live("b", "t"), "[1.0][3.0]");
  }
}

TEST_F(Load, AFailedBackgroundSaveThatNobodyLooksAtFailsTheProcess) {
  declare({parameter("a", "[1]")});
  ASSERT_TRUE(load({floats("a", {1}, {1})}));
  auto run = [&](bool looks, int status) {
    auto cancel = [](int64_t, int64_t) {
      throw std::runtime_error("cancelled");
    };
    auto saving = saveStoreInBackground(store, path("f"), {.progress = cancel});
    saving->wait();
    std::exit(looks && saving->get() ? 2 : status);
  };
  using testing::ExitedWithCode;
  EXPECT_EXIT(run(false, 0), ExitedWithCode(1), "save failed: .*cancelled");
  EXPECT_EXIT(run(false, 3), ExitedWithCode(3), "save failed");
  EXPECT_EXIT(run(true, 0), ExitedWithCode(0), "");
}

TEST_F(Load, TrainingDuringABackgroundSaveDoesNotReachTheFile) {
  declare({parameter("a", "[1]"), parameter("b", "[1]")},
          R"({"name":"t","covers":[0,1]})");
  auto step = [&](float value) {
    ASSERT_TRUE(load({floats("a", {1}, {value}), floats("b", {1}, {value})}));
    ASSERT_TRUE(asResult(ballastStoreBackup(store, "t")));
  };
  step(1);
  // The save stops after its first tensor, until the training is over.
  std::promise<void> reached, trained;
  auto pause = [&](int64_t done, int64_t) {
    if (done == 4) {
      reached.set_value();
      trained.get_future().wait();
    }
  };
  auto saving = saveStoreInBackground(store, path("f"), {.progress = pause});
  ASSERT_TRUE(saving);
  reached.get_future().wait();
  step(2);
  step(3);
  trained.set_value();
  ASSERT_TRUE(saving->get());
  Result<Checkpoint> file = openCheckpoint(path("f"));
  EXPECT_EQ(valuesOf(file->find("b")), "[1.0]");
  EXPECT_EQ(valuesOf(file->tags.at(0).values.find("b")), "[1.0]");
}

TEST_F(Load, AnExceptionOnAnotherThreadComesBackWithItsOrigin) {
  declare({parameter("a", "[1]")});
  ASSERT_TRUE(load({floats("a", {1}, {1})}));
  auto cancel = [](int64_t, int64_t) { throw std::runtime_error("cancelled"); };
  auto saving = saveStoreInBackground(store, path("f"), {.progress = cancel});
  ASSERT_TRUE(saving);
  Result<> saved = saving->get();
  ASSERT_FALSE(saved);
  EXPECT_EQ(saved.error(), "cannot save to '" + path("f") + "': cancelled");
  EXPECT_FALSE(openCheckpoint(path("f")));

  ASSERT_TRUE(saveStore(store, path("f")));
  LoadOptions options;
  options.progress = cancel;
  auto loaded = loadCheckpoint(store, *openCheckpoint(path("f")), options);
  ASSERT_FALSE(loaded);
  EXPECT_THAT(
      loaded.error(),
      testing::HasSubstr("cannot load 'a': cancelled (reading bytes 0 to 4)"));
}

TEST_F(Load, MappedParametersAreIndependentOfEachOtherAndOfTheFile) {
  declare({parameter("a", "[2]"), parameter("b", "[2]"),
           parameter("c", "[1]", "", "F64")});
  StoredTensor tied = floats("a", {2}, {1, 2});
  ASSERT_TRUE(writeCheckpoint(path("f"),
                              checkpointOf({tied, viewOf(tied, "b", 0, {2}, {}),
                                            floats("c", {1}, {3})})));
  std::string before = read("f");
  ASSERT_TRUE(loadCheckpoint(store, *openCheckpoint(path("f")),
                             {.cast = true, .map = true}));
  auto isMapped = [&] {
    std::ifstream maps("/proc/self/maps");
    return std::string(std::istreambuf_iterator<char>(maps), {})
               .find(path("f")) != std::string::npos;
  };
  EXPECT_TRUE(isMapped());
  ASSERT_TRUE(load({floats("a", {2}, {4, 5})}));
  EXPECT_EQ(read("f"), before);
  ASSERT_TRUE(saveStore(store, path("f")));
  EXPECT_EQ(live("a") + live("b") + live("c"), "[4.0, 5.0][1.0, 2.0][3.0]");
  declare({});
  EXPECT_FALSE(isMapped());
}
