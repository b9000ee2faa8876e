//===- Status.h - Errors as values --------------------------------*- C -*-===//

#ifndef BALLAST_RUNTIME_STATUS_H
#define BALLAST_RUNTIME_STATUS_H

#define BALLAST_EXPORT __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

/// A failure and its message. Functions return null on success, and otherwise
/// a status that the caller releases. It never changes, and any thread may use
/// it. A function that returns a status refuses a null pointer that it needs,
/// and releasing null does nothing. Other functions need valid pointers.
typedef struct BallastStatus BallastStatus;

/// A failure with a copy of `message`, as for a hook to return. Never null.
BALLAST_EXPORT BallastStatus *ballastStatusCreate(const char *message);
/// One line of text, valid until the status is released.
BALLAST_EXPORT const char *ballastStatusMessage(const BallastStatus *status);
BALLAST_EXPORT void ballastStatusRelease(BallastStatus *status);

#ifdef __cplusplus
}
#endif

#endif // BALLAST_RUNTIME_STATUS_H
