// What each thread that takes shortcuts has to itself, so that calls write no memory in common: the mark of the
// shortcut that it is using, its arena, and its counts of calls.
#include <pthread.h>
#include <time.h>

#include "shortcuts.h"

// Larger arenas are shared, so that there are only as many as there have been simultaneous calls.
enum { OWN_ARENA_BYTES = 256 << 10, IDLE_ARENAS = 256 };

static _Atomic(Caller*) callers;
static _Thread_local Caller* own;
static pthread_once_t once = PTHREAD_ONCE_INIT;
static pthread_key_t ending;
static _Atomic(Storage*) idle_arenas[IDLE_ARENAS];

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

Storage* tl_take_arena(Caller* caller, size_t bytes) {
  Storage* arena = NULL;
  if (bytes <= OWN_ARENA_BYTES) {
    arena = caller->arena;
    caller->arena = NULL;
  }
  for (int i = 0; bytes > OWN_ARENA_BYTES && !arena && i < IDLE_ARENAS; i++) {
    if (idle_arenas[i]) arena = atomic_exchange(&idle_arenas[i], NULL);
  }
  if (arena && arena->length >= bytes) return arena;
  tl_drop_storage(arena);
  return tl_allocate_storage(bytes);
}

void tl_return_arena(Caller* caller, Storage* arena) {
  if (arena->length <= OWN_ARENA_BYTES) {
    caller->arena = arena;
    return;
  }
  for (int i = 0; arena && i < IDLE_ARENAS; i++) {
    if (!idle_arenas[i]) arena = atomic_exchange(&idle_arenas[i], arena);
  }
  tl_drop_storage(arena);
}

void tl_free_idle_arenas(void) {
  for (int i = 0; i < IDLE_ARENAS; i++) tl_drop_storage(atomic_exchange(&idle_arenas[i], NULL));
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
