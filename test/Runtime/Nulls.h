//===- Nulls.h - Calls with one null argument -------------------*- C++ -*-===//

#ifndef BALLAST_TEST_RUNTIME_NULLS_H
#define BALLAST_TEST_RUNTIME_NULLS_H

#include "ballast/Runtime/Status.h"

#include <gmock/gmock.h>

#include <string>
#include <tuple>

namespace ballast::test {

/// Numbers are 1. Pointers that are not null lead to nothing but room for one.
template <typename Argument>
Argument makeArgument(bool isNull, void *room) {
  if constexpr (std::is_pointer_v<Argument>)
    return isNull ? nullptr : reinterpret_cast<Argument>(room);
  else
    return static_cast<Argument>(1);
}

template <typename... Arguments>
void expectRefusesNull(const std::string &name,
                       BallastStatus *(*function)(Arguments...),
                       std::initializer_list<int> positions) {
  for (int position : positions) {
    void *room = nullptr;
    int next = 0;
    BallastStatus *status = std::apply(
        function, std::tuple<Arguments...>{makeArgument<Arguments>(
                      next++ == position, static_cast<void *>(&room))...});
    EXPECT_THAT(ballastStatusMessage(status),
                testing::StartsWith(name + " was given null for '"))
        << "argument " << position;
    ballastStatusRelease(status);
  }
}

} // namespace ballast::test

/// Calls a C function once for each position, with null there.
#define EXPECT_REFUSES_NULL(function, ...)                                     \
  ballast::test::expectRefusesNull(#function, function, {__VA_ARGS__})

#endif // BALLAST_TEST_RUNTIME_NULLS_H
