//===- ProgramTest.cpp - Manifests, and modules that share a store --------===//

#include "test/Runtime/Harness.h"

using namespace ballast::test;

namespace {

std::string loadText(const std::string &manifest) {
  Harness harness(Target::Host);
  return messageOf(ballastProgramLoad(harness.store, manifest.c_str(), nullptr,
                                      &harness.program));
}

std::string loadModule(const Module &module) {
  return Harness(Target::Host).load(module);
}

TEST(ManifestTest, RefusesMalformedText) {
  for (const char *text :
       {"", "{", "[]", "7", R"({"version":1})",
        R"({"version":"1","device":"host"})", R"({"version":1,"device":"tpu"})",
        R"({"version":1,"device":"host","tags":3})",
        R"({"version":1,"device":"host","parameters":[3]})"})
    EXPECT_THAT(loadText(text), StartsWith("invalid manifest: ")) << text;
  EXPECT_THAT(loadText(R"({"version":2,"device":"host"})"),
              HasSubstr("version 2"));
}

TEST(ManifestTest, RefusesInconsistentDeclarations) {
  EXPECT_THAT(loadModule({{R"({"name":"w","element":"F31"})"}}),
              HasSubstr("unknown element type 'F31'"));
  EXPECT_THAT(loadModule({{parameter("w", {-2})}}), HasSubstr("found -2"));
  EXPECT_THAT(loadModule({{R"({"name":"w","element":"I8","shape":[1.5]})"}}),
              HasSubstr("found 1.5"));
  EXPECT_THAT(
      loadModule(
          {{R"({"name":"w","element":"I8","shape":[18446744073709551615]})"}}),
      HasSubstr("expected an integer"));
  EXPECT_THAT(loadModule({{parameter("w", {}),
                           parameter("v", {}, R"("aliases":["w"])")}}),
              HasSubstr("parameter 'w' is declared twice"));
  EXPECT_THAT(loadModule({{}, {tag("t", {}), tag("t", {})}}),
              HasSubstr("tag 't' is declared twice"));
  EXPECT_THAT(loadModule({{parameter("w", {})}, {tag("t", {1})}}),
              HasSubstr("covers parameter 1"));
  EXPECT_THAT(loadModule({.arguments = {value("list", {})}}),
              HasSubstr("unknown kind"));
  EXPECT_THAT(loadModule({.results = {value("scalar", {2})}}),
              HasSubstr("a scalar has type I32 [2]"));
  EXPECT_THAT(
      loadModule({{parameter(
          "w", {3}, R"("initial":{"offset":0,"bytes":8,"shape":[3]})")}}),
      HasSubstr("does not fit parameter 'w'"));
  EXPECT_THAT(
      loadModule({{parameter("w", {}, R"("initial":{"offset":0,"bytes":4})")}}),
      HasSubstr("loaded without any"));
}

TEST(ProgramTest, RefusesParametersTooLargeToHold) {
  EXPECT_THAT(loadModule({{parameter("w", {INT64_MAX, 2})}}),
              HasSubstr("overflows"));
  // A parameter gets its memory when it first needs some.
  Harness harness(Target::Host, {{parameter("w", {int64_t{1} << 58})}});
  EXPECT_THAT(harness.call([](BallastCall *) {}), HasSubstr("out of memory"));
}

TEST(ProgramTest, RefusesTheOtherDevice) {
  EXPECT_THAT(loadText(Module().manifest(Target::Cuda)),
              HasSubstr("compiled for CUDA"));
  Harness cuda(Target::Cuda);
  EXPECT_THAT(messageOf(ballastProgramLoad(
                  cuda.store, Module().manifest(Target::Host).c_str(), nullptr,
                  &cuda.program)),
              HasSubstr("compiled for the host"));
}

TEST(ProgramTest, ModulesShareParametersAndTagsByName) {
  Harness harness(Target::Host, {{parameter("a", {1}, R"("aliases":["tied"])"),
                                  parameter("b", {1})},
                                 {tag("t", {0, 1})}});
  ASSERT_EQ(harness.write("a", {1}, {1}), "");
  ASSERT_EQ(harness.write("b", {1}, {2}), "");
  ASSERT_EQ(harness.backup(0), "");
  ASSERT_EQ(harness.write("a", {1}, {9}), "");

  ASSERT_EQ(harness.load({{parameter("b", {1}),
                           parameter("tied", {1}, R"("aliases":["more"])")},
                          {tag("u", {}), tag("t", {0, 1})}}),
            "");
  EXPECT_EQ(ballastStoreParameterCount(harness.store), 2);
  ASSERT_EQ(harness.restore(1), "");
  EXPECT_THAT(harness.read("more"), ElementsAre(1));
}

TEST(ProgramTest, AConflictIsRefusedAndDeclaresNothing) {
  std::string a = parameter("a", {1}, R"("aliases":["tied"])");
  std::string b = parameter("b", {1});
  std::string fresh = parameter("fresh", {1});
  Harness harness(Target::Host, {{a, b}, {tag("t", {0})}});
  EXPECT_EQ(
      harness.load({{fresh, parameter("a", {2})}}),
      "parameter 'a' has type I32 [2] in the declaration, but I32 [1] in the "
      "store");
  EXPECT_THAT(harness.load({{a, b, fresh}, {tag("t", {0, 1})}}),
              HasSubstr("tag 't' covers other parameters"));
  EXPECT_THAT(harness.load({{a, fresh}, {tag("t", {0, 1})}}),
              HasSubstr("tag 't' covers other parameters"));
  EXPECT_THAT(harness.load({{a, fresh}, {tag("t", {0}, true)}}),
              HasSubstr("verify_only in the declaration"));
  EXPECT_THAT(harness.load({{parameter("a", {1}, R"("aliases":["b"])")}}),
              HasSubstr("the declaration ties parameters 'a' and 'b'"));
  EXPECT_THAT(harness.load({{parameter("a", {1}), parameter("tied", {1})}}),
              HasSubstr("the store ties parameters 'a' and 'tied'"));
  EXPECT_EQ(ballastStoreParameterCount(harness.store), 2);
}

TEST(ProgramTest, RefusesAnUnknownEntry) {
  Harness harness(Target::Host, {});
  EXPECT_EQ(messageOf(ballastProgramCall(
                harness.program, "step", [](BallastCall *) {}, nullptr, 0,
                &harness.results)),
            "the program has no entry 'step'");
}

} // namespace
