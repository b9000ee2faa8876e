//===- CommandLineTest.cpp - The ballast-checkpoint tool ------------------===//

#include "Scratch.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

using namespace ballast;
using testing::HasSubstr;

namespace {
class CommandLine : public Scratch {
protected:
  /// The exit status. The output is in the files "stdout" and "stderr".
  int run(std::vector<std::string> words) {
    words.insert(words.begin(), BALLAST_CHECKPOINT_TOOL);
    std::vector<char *> argv(words.size() + 1);
    std::ranges::transform(words, argv.begin(),
                           [](std::string &word) { return word.data(); });
    posix_spawn_file_actions_t actions;
    ::posix_spawn_file_actions_init(&actions);
    for (auto [number, name] : {std::pair{1, "stdout"}, {2, "stderr"}})
      ::posix_spawn_file_actions_addopen(&actions, number, path(name).c_str(),
                                         O_WRONLY | O_CREAT | O_TRUNC, 0600);
    pid_t child = 0;
    int status = -1;
    if (::posix_spawn(&child, argv[0], &actions, nullptr, argv.data(),
                      environ) == 0)
      ::waitpid(child, &status, 0);
    ::posix_spawn_file_actions_destroy(&actions);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
  }

  std::string sample() {
    return write("in.safetensors",
                 safetensorsBytes(
                     R"({"é\u001b\u202e":{"dtype":"U8","shape":[],
                                          "data_offsets":[0,1]},
                         "b":{"dtype":"F16","shape":[1,2],"data_offsets":[1,5]},
                         "__metadata__":{"step":"7"}})",
                     "abcde"));
  }
};
} // namespace

TEST_F(CommandLine, ListsATableWithNamesEscaped) {
  EXPECT_EQ(run({"list", sample()}), 0);
  EXPECT_EQ(read("stdout"), "dtype    shape         bytes  name\n"
                            "F16      [1, 2]            4  b\n"
                            "U8       []                1  é\\u001b\\u202e\n"
                            "2 tensors, 5 bytes\n");
}

TEST_F(CommandLine, ListsJson) {
  EXPECT_EQ(run({"list", "--json", "--", sample()}), 0);
  EXPECT_EQ(read("stdout"),
            R"({"tensors": [{"name": "b", "dtype": "F16", "shape": [1, 2]}, )"
            R"({"name": "\u00e9\u001b\u202e", "dtype": "U8", "shape": []}], )"
            R"("details": {}, "tags": [], "metadata": {"step": "7"}})"
            "\n");
}

TEST_F(CommandLine, ConvertsAFileOntoItself) {
  std::string file = sample();
  EXPECT_EQ(run({"convert", file, file}), 0);
  EXPECT_THAT(read("in.safetensors"), testing::EndsWith("bcdea"));
  EXPECT_THAT(read("in.safetensors"), HasSubstr(R"("step":"7")"));
}

TEST_F(CommandLine, HelpSucceeds) {
  EXPECT_EQ(run({"list", "--help"}), 0);
  EXPECT_THAT(read("stdout"), testing::StartsWith("usage:"));
}

TEST_F(CommandLine, EveryFailureIsOneErrorLine) {
  for (const auto &words : std::vector<std::vector<std::string>>{
           {},
           {"show\n"},
           {"list"},
           {"list", sample(), "--jsno"},
           {"list", path("absent\n")},
           {"convert", sample()},
           {"list", sample(), "--cast"},
           {"list", sample(), "--cast=I8"},
           {"list", sample(), "--rename", "b"},
           {"list", sample(), "--tag", "ref"},
           {"list", sample(), "--keys", "b=" + path("absent")},
           {"convert", sample(), path("out.pt")},
           {"convert", sample(), path("absent/out.safetensors")}}) {
    EXPECT_EQ(run(words), 1);
    EXPECT_EQ(read("stdout"), "");
    EXPECT_THAT(read("stderr"), testing::MatchesRegex("error: [^\n]+\n"));
  }
}
