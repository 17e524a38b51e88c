// The examples as one plugin, with the fault that the variable FAULT names when it is loaded.
#include <stdlib.h>
#include <string.h>

#define FAULT(name) (getenv("FAULT") && !strcmp(getenv("FAULT"), name))

#define TF_InitPlugin good_filesystem
#include "../../../examples/plugins/filesystem.c"
#undef TF_InitPlugin
#define SE_InitPlugin good_device
#define TF_InitKernel good_kernels
#include "../../../examples/plugins/device.c"
#undef SE_InitPlugin
#undef TF_InitKernel
#define TF_InitGraph good_optimizer
#define append append_bytes
#include "../../../examples/plugins/optimizer.c"
#undef TF_InitGraph
#include "tensorflow/c/ops.h"

static void create_bad_executor(const SP_Platform* platform, SE_CreateStreamExecutorParams* params, TF_Status* status) {
  create_executor(platform, params, status);
  params->stream_executor->memcpy_htod = NULL;
}

void SE_InitPlugin(SE_PlatformRegistrationParams* params, TF_Status* status) {
  good_device(params, status);
  params->platform->type = FAULT("device type") ? "Spare" : FAULT("device taken") ? "CPU" : "SPARE";
  if (FAULT("device version")) params->major_version = 7;
  if (FAULT("device size")) params->platform->struct_size = 0;
  if (FAULT("device entry")) params->platform_fns->create_device = NULL;
  if (FAULT("device copy")) params->platform_fns->create_stream_executor = create_bad_executor;
  if (FAULT("device status")) TF_SetStatus(status, TF_UNAVAILABLE, "no card is plugged in");
}

static void define(const char* name, const char* input) {
  TF_Status* status = TF_NewStatus();
  TF_OpDefinitionBuilder* op = TF_NewOpDefinitionBuilder(name);
  TF_OpDefinitionBuilderAddInput(op, input);
  TF_OpDefinitionBuilderAddOutput(op, "y: float");
  TF_RegisterOpDefinition(op, status);
  TF_RegisterKernelBuilder(name, TF_NewKernelBuilder(name, "SPARE", NULL, FAULT("compute") ? NULL : neg, NULL), status);
  TF_DeleteStatus(status);
}

void TF_InitKernel(void) {
  define("SpareNeg", "x: float");
  if (FAULT("op spec")) define("Broken", "x: flaot");
  if (FAULT("op taken")) define("Neg", "x: float");
}

void TF_InitGraph(TP_OptimizerRegistrationParams* params, TF_Status* status) {
  good_optimizer(params, status);
  params->device_type = FAULT("optimizer device") ? NULL : "SPARE";
  if (FAULT("optimizer version")) params->major_version = 7;
  if (FAULT("optimizer entry")) params->optimizer->optimize_func = NULL;
  if (FAULT("optimizer size")) params->optimizer->struct_size = 0;
}

// The optional operations of a filesystem, which answer with what no default would.

int spare_regions, spare_flushes;

static void region_cleanup(TF_ReadOnlyMemoryRegion* region) { spare_regions--; }
static const void* region_data(const TF_ReadOnlyMemoryRegion* region) { return "mapped"; }
static uint64_t region_length(const TF_ReadOnlyMemoryRegion* region) { return 6; }
static void new_region(const TF_Filesystem* fs, const char* path, TF_ReadOnlyMemoryRegion* region, TF_Status* status) {
  spare_regions++;
}
static char* translate(const TF_Filesystem* fs, const char* uri) { return strdup(strrchr(uri, '/') + 1); }
static int64_t name_length(const TF_Filesystem* fs, const char* path, TF_Status* status) { return strlen(path); }
static bool is_d(const TF_Filesystem* fs, const char* path, TF_Status* status) { return *path == 'd'; }
static void flush_caches(const TF_Filesystem* fs) { spare_flushes++; }
static void no_folders(const TF_Filesystem* fs, const char* path, TF_Status* status) {
  TF_SetStatus(status, TF_PERMISSION_DENIED, path);
}
static void no_copies(const TF_Filesystem* fs, const char* source, const char* target, TF_Status* status) {
  TF_SetStatus(status, TF_PERMISSION_DENIED, target);
}
static void stuck(const TF_Filesystem* fs, const char* path, uint64_t* files, uint64_t* folders, TF_Status* status) {
  *files = 3, *folders = 4;
  no_folders(fs, path, status);
}
static int echo(const TF_Filesystem* fs, const char* pattern, char*** names, TF_Status* status) {
  *(*names = malloc(sizeof(char*))) = strdup(pattern);
  return 1;
}

// Offers "old", in the layout of 264 bytes, then "short", whose table ends after four entries, then "own".
void TF_InitPlugin(TF_FilesystemPluginInfo* info) {
  TF_FilesystemPluginOps *ops = calloc(3, sizeof *ops), *own = &ops[2];
  for (int i = 0; i < 3; i++) {
    good_filesystem(info);
    ops[i] = *info->ops;
    free(info->ops), free(ops[i].scheme);
    ops[i].scheme = strdup((const char*[]){"old", "short", "own"}[i]);
  }
  info->ops = ops, info->num_schemes = 3;
  ops[0].filesystem_ops = realloc(ops[0].filesystem_ops, ops[0].filesystem_ops_size = 264);
  memset((char*)ops[0].filesystem_ops + 22 * 8, 0xff, 11 * 8);
  ops[0].filesystem_ops_api = 9;
  ops[0].read_only_memory_region_ops_abi = 9;  // of a table that is NULL
  ops[1].filesystem_ops_size = 4 * 8;
  TF_FilesystemOps* table = own->filesystem_ops;
  table->new_read_only_memory_region_from_file = new_region, table->translate_name = translate;
  table->get_file_size = name_length, table->is_directory = is_d, table->flush_caches = flush_caches;
  table->recursively_create_dir = no_folders, table->copy_file = no_copies;
  table->delete_recursively = stuck, table->get_matching_paths = echo;
  own->read_only_memory_region_ops = malloc(TF_READ_ONLY_MEMORY_REGION_OPS_SIZE);
  *own->read_only_memory_region_ops = (TF_ReadOnlyMemoryRegionOps){region_cleanup, region_data, region_length};

  if (FAULT("files abi")) own->writable_file_ops_abi = 7;
  if (FAULT("files init")) table->init = NULL;
  if (FAULT("files cleanup")) own->random_access_file_ops->cleanup = NULL;
  if (FAULT("files length")) own->read_only_memory_region_ops->length = NULL;
  if (FAULT("files table")) own->writable_file_ops = NULL;
  if (FAULT("files allocator")) info->plugin_memory_free = NULL;
  if (FAULT("files scheme")) ops[0].scheme = NULL;
  if (FAULT("files taken")) strcpy(ops[0].scheme, "ram");
}
