// The model's thread pool. The workers are the driver's own; this only starts them, as `running/pool.py` does.
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>

static _Alignas(128) _Atomic int64_t pool[SLOTS + MAX_THREADS * SLOT];
static sem_t alarms[MAX_THREADS];
static pthread_mutex_t pool_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_int asked_threads;
static int usual_threads;

static int sleep_on(sem_t* alarm, int unused) {
  while (sem_wait(alarm)) continue;
  return 1;
}

// Reads so many numbers from a file, which the format says how to find.
static bool scan_file(const char* path, const char* format, void* first, void* second) {
  FILE* file = fopen(path, "re");
  bool found = file && fscanf(file, format, first, second) == 1 + !!second;
  if (file) fclose(file);
  return found;
}

// How many cores' worth of time the process's control groups allow.
static int64_t cores_allowed(void) {
  char group[1024] = "/sys/fs/cgroup", path[1040];
  long quota, period, least = MAX_THREADS;
  scan_file("/proc/self/cgroup", "0::%1000[^\n]", group + strlen(group), NULL);
  for (char* end = group + strlen(group); end > group; end = strrchr(group, '/')) {
    *end = 0;
    snprintf(path, sizeof path, "%s/cpu.max", group);
    if (scan_file(path, "%ld %ld", &quota, &period) && quota / period < least) least = (quota + period - 1) / period;
  }
  if (scan_file("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "%ld", &quota, NULL) && quota > 0 &&
      scan_file("/sys/fs/cgroup/cpu/cpu.cfs_period_us", "%ld", &period, NULL) && quota / period < least)
    least = (quota + period - 1) / period;
  return least;
}

// Also for the child of a fork, which has none of the workers.
static void reset_pool(void) {
  cpu_set_t cores;
  for (size_t word = 0; word < sizeof pool / sizeof *pool; word++) {
    if (pool[word]) pool[word] = 0;
  }
  pool[STARTED] = 1;
  pool[ACQUIRE] = (intptr_t)sleep_on;
  pool[RELEASE] = (intptr_t)sem_post;
  pool[YIELD] = (intptr_t)sched_yield;
  pool[GET_CPU] = (intptr_t)sched_getcpu;
  pool[GET_AFFINITY] = (intptr_t)pthread_getaffinity_np;
  pool[SET_AFFINITY] = (intptr_t)pthread_setaffinity_np;
  pool[CORES] = sched_getaffinity(0, sizeof cores, &cores) ? sysconf(_SC_NPROCESSORS_ONLN) : CPU_COUNT(&cores);
}

static void start_pool(void) {
  reset_pool();
  const char* asked = getenv("OMP_NUM_THREADS");
  usual_threads = cores_allowed();
  if (pool[CORES] < usual_threads) usual_threads = pool[CORES];
  if (asked && atoi(asked) > 0 && atoi(asked) < usual_threads) usual_threads = atoi(asked);
}

static int thread_count(void) {
  int asked = atomic_load_explicit(&asked_threads, memory_order_relaxed);
  return asked <= 0 ? usual_threads : asked < MAX_THREADS ? asked : MAX_THREADS;
}

// A worker that the system refuses to start is not missed: the others take its tasks. Signals are left to the program.
static void grow_pool(int64_t threads) {
  if (pool[STARTED] >= threads) return;
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_mutex_lock(&pool_lock);
  for (int number = pool[STARTED]; number < threads; number++) {
    _Atomic int64_t* slot = pool + SLOTS + number * SLOT;
    pthread_t thread;
    sem_init(alarms + number, 0, 0);
    slot[LOCK] = (intptr_t)(alarms + number);
    slot[NUMBER] = number;
    slot[OWNER] = (intptr_t)pool;
    if (!pthread_create(&thread, NULL, driver_worker, (void*)slot)) {
      slot[THREAD] = (intptr_t)thread;
      slot[ASLEEP] = 1;
      pthread_detach(thread);
    }
    pool[STARTED] = number + 1;
  }
  pthread_mutex_unlock(&pool_lock);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
}

// Runs a C function as the one kernel of a program. Its first argument is `job`.
static void share_tasks(Kernel* kernel, const void* job, int64_t tasks, int64_t threads) {
  int64_t table[HEADER + 2 * ROW + 1] = {[POOL] = (intptr_t)pool, [THREADS] = threads}, arena[FIRST_BASE + 1] = {0};
  int64_t *row = table + HEADER, *last = row + ROW;
  row[KIND] = RUN, row[FUNCTION] = (intptr_t)kernel, row[TASKS] = row[SPAN] = tasks;
  row[WANTED] = threads < tasks ? threads : tasks, row[GRAIN] = 1 + tasks / (4 * threads);
  row[ARGUMENTS] = HEADER + 2 * ROW, table[HEADER + 2 * ROW] = (intptr_t)job;
  last[KIND] = RETURN;
  grow_pool(threads);
  driver_enter(table, (char*)arena);
}
