// An optimizer whose functions the test program supplies.
#include "tensorflow/c/experimental/grappler/grappler.h"

TP_Optimizer hook;

void TF_InitGraph(TP_OptimizerRegistrationParams* params, TF_Status* status) {
  params->device_type = "CPU";
  *params->optimizer = hook;
  if (params->major_version != 0 || params->patch_version != 1) TF_SetStatus(status, TF_INTERNAL, "another version");
}
