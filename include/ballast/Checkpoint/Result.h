//===- Result.h - A value or the reason there is none -----------*- C++ -*-===//

#ifndef BALLAST_CHECKPOINT_RESULT_H
#define BALLAST_CHECKPOINT_RESULT_H

#include "ballast/Checkpoint/Alarm.h"
#include "ballast/Runtime/Status.h"

#include <optional>
#include <string>
#include <utility>
#include <variant>

namespace ballast {

/// One line for the user, with no "error:" prefix and no final period.
struct Failure {
  std::string message;
  /// Looking at a `Result` that holds this failure dismisses it.
  Alarm alarm = {};
};

/// Converts implicitly from a `T` and from a `Failure`, so a function returns
/// either. Asking for the side that is absent ends the process.
template <typename T = void>
class [[nodiscard]] Result {
public:
  Result(T value) : state(std::move(value)) {}
  Result(Failure failure) : state(std::move(failure)) {}

  explicit operator bool() const {
    if (const auto *failed = std::get_if<Failure>(&state))
      failed->alarm.dismiss();
    return std::holds_alternative<T>(state);
  }
  T &operator*() { return std::get<T>(state); }
  const T &operator*() const { return std::get<T>(state); }
  T *operator->() { return &**this; }
  const T *operator->() const { return &**this; }

  const Failure &failure() const {
    const auto &failed = std::get<Failure>(state);
    failed.alarm.dismiss();
    return failed;
  }
  const std::string &error() const { return failure().message; }

private:
  std::variant<T, Failure> state;
};

/// `return {};` is success.
template <>
class [[nodiscard]] Result<void> : private Result<std::monostate> {
  using Base = Result<std::monostate>;

public:
  Result() : Base(std::monostate()) {}
  Result(Failure failure) : Base(std::move(failure)) {}

  using Base::error;
  using Base::failure;
  using Base::operator bool;
};

/// Consumes a status of the runtime.
inline Result<> asResult(BallastStatus *status) {
  if (!status)
    return {};
  Failure failure{ballastStatusMessage(status)};
  ballastStatusRelease(status);
  return failure;
}

} // namespace ballast

#endif // BALLAST_CHECKPOINT_RESULT_H
