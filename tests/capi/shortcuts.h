// For the tests of calls that C makes by itself once they have been repeated.
#ifndef SHORTCUTS_H_
#define SHORTCUTS_H_

#include <dlfcn.h>
#include <pthread.h>
#include <sys/wait.h>
#include <time.h>

#include "check.h"

enum { OFTEN = 70 };  // more calls than it takes

// Has another thread do the work while this one holds the interpreter's lock, and says whether it could.
static inline bool needs_no_python(void* (*work)(void*), void* argument) {
  int (*lock)(void) = (int (*)(void))dlsym(RTLD_DEFAULT, "PyGILState_Ensure");
  void (*unlock)(int) = (void (*)(int))dlsym(RTLD_DEFAULT, "PyGILState_Release");
  struct timespec end = {time(NULL) + 20, 0};
  pthread_t thread;
  int state = on_tensorlet ? lock() : 0;
  pthread_create(&thread, NULL, work, argument);
  bool ended = !pthread_timedjoin_np(thread, NULL, &end);
  if (on_tensorlet) unlock(state);
  if (!ended) pthread_join(thread, NULL);
  return ended;
}

// Whether the checks of a forked child all pass.
static inline bool passes_in_child(void (*work)(void)) {
  int outcome, child = fork();
  if (!child) {
    alarm(100);
    work();
    _exit(failures != 0);
  }
  return waitpid(child, &outcome, 0) == child && !outcome;
}

#endif  // SHORTCUTS_H_
