// What each thread that takes shortcuts has to itself, so that calls write no memory in common: the mark of the
// shortcut that it is using, its workspace, and its counts of calls.
#include <pthread.h>
#include <time.h>

#include "shortcuts.h"

// Larger workspaces are shared, so that there are only as many as there have been simultaneous calls.
enum { MOST_OWN_BYTES = 512 << 10, MOST_IDLE = 256 };

static _Atomic(Caller*) callers;
static _Thread_local Caller* own;
static pthread_once_t once = PTHREAD_ONCE_INIT;
static pthread_key_t ending;
static _Atomic(Workspace*) idle[MOST_IDLE];
static atomic_int idle_count;

static void give_up(void* caller) {
  own = NULL;
  ((Caller*)caller)->using = NULL;
  ((Caller*)caller)->is_taken = false;
}

static void forget_other_threads(void) {
  for (Caller* caller = callers; caller; caller = caller->next) {
    if (caller != own) caller->using = NULL;
  }
}

static void watch_threads(void) {
  pthread_key_create(&ending, give_up);
  pthread_atfork(NULL, NULL, forget_other_threads);
}

Caller* tl_caller(void) {
  Caller* caller = own;
  if (caller) return caller;
  pthread_once(&once, watch_threads);
  for (caller = callers; caller && atomic_exchange(&caller->is_taken, true);) caller = caller->next;
  if (!caller) {
    if (!(caller = aligned_alloc(_Alignof(Caller), sizeof(Caller)))) return NULL;
    *caller = (Caller){.is_taken = true, .next = callers};
    while (!atomic_compare_exchange_weak(&callers, &caller->next, caller)) continue;
  }
  pthread_setspecific(ending, caller);
  return own = caller;
}

bool tl_is_in_use(const TL_Shortcut* shortcut) {
  for (Caller* caller = callers; caller; caller = caller->next) {
    if (caller->using == shortcut) return true;
  }
  return false;
}

static void free_workspace(Workspace* workspace) {
  if (!workspace) return;
  free(workspace->memory.arena.data);
  free(workspace->memory.strings.data);
  free(workspace->copies.data);
  free(workspace);
}

static Workspace* take_idle(void) {
  for (int i = 0; i < MOST_IDLE && idle_count > 0; i++) {
    Workspace* workspace = idle[i] ? atomic_exchange(&idle[i], NULL) : NULL;
    if (workspace) return idle_count--, workspace;
  }
  return NULL;
}

// A program with registers may need any amount.
Workspace* tl_take_workspace(Caller* caller, const TL_Shortcut* shortcut) {
  bool is_large = shortcut->table[ARENA_SIZE] > MOST_OWN_BYTES;
  Workspace* workspace = is_large || shortcut->registers ? take_idle() : NULL;
  if (!workspace && !is_large) {
    workspace = caller->workspace;
    caller->workspace = NULL;
  }
  return workspace ?: calloc(1, sizeof *workspace);
}

void tl_return_workspace(Caller* caller, Workspace* workspace) {
  size_t size = workspace->memory.arena.size + workspace->memory.strings.size + workspace->copies.size;
  if (size <= MOST_OWN_BYTES && !caller->workspace) {
    caller->workspace = workspace;
    return;
  }
  for (int i = 0; i < MOST_IDLE; i++) {
    if (idle[i] || !atomic_compare_exchange_strong(&idle[i], &(Workspace*){NULL}, workspace)) continue;
    idle_count++;
    return;
  }
  free_workspace(workspace);
}

void tl_free_idle_workspaces(void) {
  for (Workspace* workspace; (workspace = take_idle());) free_workspace(workspace);
}

// Calls are counted and timed as by monitoring/reports.py's CallMeter. A reader may see a call that is half recorded.

static const double* bucket_limits;
static int timing_stride;
static double quick;

void tl_set_timing(const double* limits, int stride, double quick_seconds) {
  bucket_limits = limits;
  timing_stride = stride;
  quick = quick_seconds;
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + 1e-9 * time.tv_nsec;
}

Timing tl_begin_timing(Caller* caller, const TL_Shortcut* shortcut) {
  if (shortcut->meter < 0) return (Timing){0};
  TL_Tally* tally = caller->tallies[shortcut->meter];
  if (!tally) {
    if (!(tally = aligned_alloc(128, (sizeof *tally + 127) & -128))) return (Timing){0};
    *tally = (TL_Tally){.min = __DBL_MAX__, .max = -__DBL_MAX__};
    caller->tallies[shortcut->meter] = tally;
  }
  int weight = !shortcut->is_quick ? 1 : (tally->calls + 1) % timing_stride ? 0 : timing_stride;
  return (Timing){tally, weight, weight ? now() : 0};
}

void tl_end_timing(Timing timing, TL_Shortcut* shortcut) {
  TL_Tally* tally = timing.tally;
  if (tally) tally->calls++;
  if (!timing.weight) return;
  double seconds = now() - timing.start;
  int bucket = 0;
  while (seconds >= bucket_limits[bucket]) bucket++;
  tally->buckets[bucket] += timing.weight;
  tally->sum += timing.weight * seconds;
  tally->squares += timing.weight * seconds * seconds;
  if (seconds < tally->min) tally->min = seconds;
  if (seconds > tally->max) tally->max = seconds;
  if (shortcut->is_quick != (seconds < quick)) shortcut->is_quick = seconds < quick;
}

void tl_add_tallies(int meter, TL_Tally* total) {
  for (Caller* caller = callers; caller; caller = caller->next) {
    const TL_Tally* tally = caller->tallies[meter];
    if (!tally) continue;
    total->calls += tally->calls;
    for (int i = 0; i < TL_BUCKETS; i++) total->buckets[i] += tally->buckets[i];
    total->sum += tally->sum;
    total->squares += tally->squares;
    if (tally->min < total->min) total->min = tally->min;
    if (tally->max > total->max) total->max = tally->max;
  }
}
