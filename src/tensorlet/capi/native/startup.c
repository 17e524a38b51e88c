// Starts Python, or joins the one that is running, when a shell is first called.
//
// cffi would start it too, but by the environment's settings, and it prints a traceback or exits when that fails.
#include <Python.h>
#include <dirent.h>
#include <dlfcn.h>
#include <libgen.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include "internal.h"

// What tensorlet.capi.binding.bind answers.
enum { UNBOUND, CLEARS_STATUS, TAKES_STATUS };

static pthread_once_t once = PTHREAD_ONCE_INIT;
static char failure[1024];  // why Python could not be started
static PyObject* bind_shell;
static _Thread_local TF_Code spoiled;
static _Thread_local bool forking;
static _Thread_local PyGILState_STATE state_before_fork;

static char origin[2 * PATH_MAX];  // Python's executable, or the folder of a bundle (see tensorlet.capi.bundling)

static bool bundled(void) { return *tl_python_executable != '/'; }

// This runs on loading, as the library's path may be relative to a working folder that the host then leaves.
__attribute__((constructor)) static void find_origin(void) {
  char path[PATH_MAX];
  Dl_info self;
  if (bundled() && dladdr(origin, &self) && realpath(self.dli_fname, path)) {
    snprintf(origin, sizeof origin, "%s/%s", dirname(path), tl_python_executable);
  } else {
    snprintf(origin, sizeof origin, "%s", tl_python_executable);
  }
}

// The result lasts until the next call.
static const char* in_bundle(const char* folder, const char* name) {
  static char path[sizeof origin + 2 * NAME_MAX];
  snprintf(path, sizeof path, "%s/%s%s", origin, folder, name);
  return path;
}

// The machine's own libraries come first, as the host may need them too. One spare may need another, so this repeats.
static void load_spare_libraries(void) {
  struct dirent** entries;
  int count = scandir(in_bundle("spare", ""), &entries, NULL, NULL);
  for (bool progress = true; progress;) {
    progress = false;
    for (int i = 0; i < count; i++) {
      const char* name = entries[i]->d_name;
      if (*name == '.' || dlopen(name, RTLD_LAZY | RTLD_NOLOAD)) continue;
      if (!dlopen(name, RTLD_LAZY) && !dlopen(in_bundle("spare/", name), RTLD_LAZY)) continue;
      entries[i]->d_name[0] = '.';
      progress = true;
    }
  }
  for (int i = 0; i < count; i++) free(entries[i]);
  if (count >= 0) free(entries);
}

// Clears the pending exception and describes it.
static void take_exception(char* text, size_t size) {
  PyObject *type, *value, *traceback;
  PyErr_Fetch(&type, &value, &traceback);
  PyErr_NormalizeException(&type, &value, &traceback);
  PyObject* described = value ? PyUnicode_FromFormat("%s: %S", Py_TYPE(value)->tp_name, value) : NULL;
  const char* bytes = described ? PyUnicode_AsUTF8(described) : NULL;
  snprintf(text, size, "%s", bytes ? bytes : "an unknown error");
  PyErr_Clear();
  Py_XDECREF(described);
  Py_XDECREF(type);
  Py_XDECREF(value);
  Py_XDECREF(traceback);
}

static bool run(const char* code) {
  PyObject* globals = Py_BuildValue("{sN}", "origin", PyUnicode_DecodeFSDefault(origin));
  PyObject* result = globals ? PyRun_String(code, Py_file_input, globals, globals) : NULL;
  Py_XDECREF(globals);
  Py_XDECREF(result);
  return result != NULL;
}

// The host's forks get what os.fork does, so that a child finds no lock held by a thread that it lacks.
static void before_fork(void) {
  forking = !PyGILState_Check();  // otherwise this is os.fork itself
  if (!forking) return;
  state_before_fork = PyGILState_Ensure();
  PyOS_BeforeFork();
}

static void in_parent(void) {
  if (!forking) return;
  PyOS_AfterFork_Parent();
  PyGILState_Release(state_before_fork);
}

static void in_child(void) {
  if (!forking) return;
  PyOS_AfterFork_Child();
  run("import atexit; atexit._clear()");  // what they clean up is the parent's
  PyErr_Clear();
  // This thread's state is the only one left, and Python 3.11 cannot make another once it has none.
  PyEval_SaveThread();
}

// Python is never finalized, since the host's threads and destructors may still call in. Its exit hooks do run.
static void at_exit(void) {
  if (!Py_IsInitialized()) return;
  PyGILState_STATE state = PyGILState_Ensure();
  run("import atexit; atexit._run_exitfuncs()");
  PyErr_Clear();
  PyGILState_Release(state);
}

// Nothing is searched for, so a Python that the machine has plays no part.
static PyStatus use_bundle(PyConfig* config) {
  PyStatus status = PyStatus_Ok();
  config->site_import = config->write_bytecode = 0;
  config->module_search_paths_set = 1;
  wchar_t** folders[] = {&config->prefix, &config->exec_prefix, &config->base_prefix, &config->base_exec_prefix};
  for (int i = 0; i < 4 && !PyStatus_Exception(status); i++) {
    status = PyConfig_SetBytesString(config, folders[i], origin);
  }
  for (int i = 0; i < 2 && !PyStatus_Exception(status); i++) {
    wchar_t* folder = Py_DecodeLocale(in_bundle("stdlib", i ? "/lib-dynload" : ""), NULL);
    status = folder ? PyWideStringList_Append(&config->module_search_paths, folder) : PyStatus_NoMemory();
    PyMem_RawFree(folder);
  }
  return status;
}

static PyStatus initialize_isolated(void) {
  PyPreConfig early;
  PyPreConfig_InitIsolatedConfig(&early);  // leaves the locale, signals and stdio alone, and reads no variables
  early.utf8_mode = 1;
  PyStatus status = Py_PreInitialize(&early);
  if (PyStatus_Exception(status)) return status;
  PyConfig config;
  PyConfig_InitIsolatedConfig(&config);
  config.buffered_stdio = 0;
  status = PyConfig_SetBytesString(&config, &config.executable, bundled() ? in_bundle("python", "") : origin);
  if (!PyStatus_Exception(status) && bundled()) status = use_bundle(&config);
  if (!PyStatus_Exception(status)) status = Py_InitializeFromConfig(&config);
  PyConfig_Clear(&config);
  return status;
}

static void create_interpreter(void) {
  if (access(bundled() ? in_bundle("stdlib", "") : origin, F_OK)) {
    snprintf(failure, sizeof failure, "it is no longer there");
    return;
  }
  if (bundled()) load_spare_libraries();
  Dl_info python;  // extension modules need its symbols, which are hidden if this library was opened with RTLD_LOCAL
  if (dladdr(Py_IsInitialized, &python)) dlopen(python.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_GLOBAL);
  struct sigaction interrupt;
  sigaction(SIGINT, NULL, &interrupt);
  PyStatus status = initialize_isolated();
  if (PyStatus_Exception(status)) {
    snprintf(failure, sizeof failure, "%s", status.err_msg ? status.err_msg : "it asked to exit");
    return;
  }
  // The first import of the signal module takes over an unhandled SIGINT, so get that over with and undo it.
  if (!run("import _signal as s\nif s.getsignal(s.SIGINT) is s.default_int_handler: s.signal(s.SIGINT, s.SIG_DFL)")) {
    take_exception(failure, sizeof failure);
  }
  sigaction(SIGINT, &interrupt, NULL);
  PyEval_SaveThread();
  pthread_atfork(before_fork, in_parent, in_child);
  atexit(at_exit);
}

static void start(void) {
  int major = 0, minor = 0;
  bool embedded = !Py_IsInitialized();
  sscanf(Py_GetVersion(), "%d.%d", &major, &minor);
  if (major != PY_MAJOR_VERSION || minor != PY_MINOR_VERSION) {
    snprintf(failure, sizeof failure, "it is Python %s, and this process has Python %d.%d", PY_VERSION, major, minor);
  } else if (embedded) {
    create_interpreter();
  }
  if (*failure) return;
  PyGILState_STATE state = PyGILState_Ensure();
  bool prepared = run(tl_python_preparation);
  if (prepared && embedded) prepared = run("from tensorlet.base import settings; settings.embedded = True");
  if (prepared && tl_add_array_module() == 0 && tl_start_cffi() == 0) {
    PyObject* binding = PyImport_ImportModule("tensorlet.capi.binding");
    bind_shell = binding ? PyObject_GetAttrString(binding, "bind") : NULL;
    Py_XDECREF(binding);
  }
  if (!bind_shell) take_exception(failure, sizeof failure);
  PyGILState_Release(state);
}

static int find_shell(Shell* shell, TF_Status* status) {
  // A caller that holds the interpreter's lock must not wait with it for another thread's start.
  bool locked = Py_IsInitialized() && PyGILState_GetThisThreadState() && PyGILState_Check();
  PyThreadState* paused = locked ? PyEval_SaveThread() : NULL;
  pthread_once(&once, start);
  if (paused) PyEval_RestoreThread(paused);
  if (!bind_shell) {
    tl_reportf(status, TF_FAILED_PRECONDITION,
               "%s: Tensorlet cannot start with %s (%s). Run `tensorlet c-library` again", shell->name,
               origin, failure);
    return UNBOUND;
  }
  char reason[sizeof failure];
  PyGILState_STATE state = PyGILState_Ensure();
  PyObject* answer = PyObject_CallFunction(bind_shell, "ss", shell->name, shell->kinds);
  int binding = answer ? PyLong_AsLong(answer) : UNBOUND;
  if (!answer) take_exception(reason, sizeof reason);
  Py_XDECREF(answer);
  PyGILState_Release(state);
  if (!answer) tl_reportf(status, TF_INTERNAL, "%s cannot be loaded: %s", shell->name, reason);
  if (answer && !binding) tl_reportf(status, TF_UNIMPLEMENTED, "%s is not implemented", shell->name);
  if (binding) shell->binding = binding;
  return binding;
}

bool tl_enter(Shell* shell, TF_Status* status) {
  if (!Py_IsInitialized() && bind_shell) {  // the host's own Python has ended, so there is nothing left to free either
    TF_SetStatus(status, TF_CANCELLED, "Python has shut down");
    return false;
  }
  int binding = shell->binding;
  if (!binding) binding = find_shell(shell, status);
  if (binding == CLEARS_STATUS) TF_SetStatus(status, TF_OK, NULL);
  return binding != UNBOUND;
}

void tl_spoil_call(bool is_interrupted) { spoiled = is_interrupted ? TF_CANCELLED : TF_INTERNAL; }

void tl_leave(Shell* shell, TF_Status* status) {
  TF_Code code = spoiled;
  spoiled = TF_OK;
  if (code == TF_CANCELLED) tl_report(status, code, "KeyboardInterrupt");
  if (code == TF_INTERNAL) tl_reportf(status, code, "The result of %s does not fit its C type", shell->name);
}
